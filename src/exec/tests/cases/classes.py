class Account:
    """A docstring."""

    opened = 0
    kinds = ["plain", "gold"]
    labels = [kind.upper() for kind in kinds]

    def __init__(self, owner, balance=0):
        Account.opened += 1
        self.owner, self._balance = owner, balance

    def deposit(self, amount):
        self._balance += amount
        return self

    @property
    def balance(self):
        return self._balance

    @balance.setter
    def balance(self, value):
        self._balance = max(value, 0)

    @property
    def title(self):
        return self.owner.title()

    @staticmethod
    def fee(amount):
        return amount // 10


def test_attributes_and_methods():
    first, second = Account("ann"), Account(balance=5, owner="bo")
    same(first.deposit(1).deposit(2).balance, 3)
    deposit = second.deposit
    deposit(1)
    Account.deposit(second, 1)
    same((second.balance, Account.fee(50), first.fee(20), first.labels), (7, 5, 2, ["PLAIN", "GOLD"]))
    first.opened += 10
    same((first.opened - second.opened, type(first).__name__, type(first) is Account), (10, "Account", True))
    del first.opened
    same(first.opened, Account.opened)


def test_properties():
    account = Account("ann", 5)
    account.balance -= 9
    same((account.balance, "{0.title}".format(account)), (0, "Ann"))

    def rename():
        hidden(account).title = "x"

    raises(AttributeError, rename, "property 'title' of 'Account' object has no setter")


def test_objects_compare_by_identity():
    first, second = Account("a"), Account("a")
    assert first and first == first and first != second and len({first, second, first}) == 2
    raises(TypeError, lambda: hidden(first) < second)
    raises(AttributeError, lambda: hidden(first).upper, "'Account' object has no attribute 'upper'")


def test_a_function_in_an_attribute_is_not_bound():
    account = Account("a")
    account.deposit = lambda amount: amount
    same(account.deposit(4), 4)


def test_a_class_body_is_no_scope_for_its_methods():
    size = "outer"

    class Box:
        size = "class"

        def read(self):
            return size

    same((Box().read(), Box.size), ("outer", "class"))


class Refusal(ValueError):
    def __init__(self, reason, code=1):
        super().__init__(f"refused: {reason}")
        self.code = code


class Final(Refusal):
    def __init__(self):
        super().__init__("final", code=2)


class Bare(Exception):
    pass


def test_exceptions_of_ones_own():
    def fail():
        raise Final

    error = raises(ValueError, fail, "refused: final")
    same((error.code, repr(error), isinstance(error, Refusal)), (2, "Final('refused: final')", True))
    same((Bare(1, 2).args, str(Bare()), issubclass(Final, (Bare, ValueError))), ((1, 2), "", True))
    error.args = (word for word in ["new"])
    same((str(error), error.args), ("new", ("new",)))


def test_a_method_call_sees_later_changes():
    class Base(Exception):
        def name(self):
            return "base"

    class Derived(Base):
        pass

    class Other:
        def name(self):
            return "other"

    things, seen = [Derived(), Other()], []

    def ask():
        seen.append(" ".join(thing.name() for thing in things + things[:1]))

    ask()
    Base.name = lambda self: "changed"
    ask()
    Derived.name = lambda self: "derived"
    ask()
    del Derived.name
    ask()
    things[0].name = lambda: "own"
    ask()
    same(seen, [f"{name} other {name}" for name in ("base", "changed", "derived", "changed", "own")])
