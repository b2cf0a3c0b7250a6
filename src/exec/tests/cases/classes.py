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


class Bug:
    def __init__(self, title, *related):
        self.title, self.related = title, list(related)

    def __repr__(self):
        return f"Bug({self.title!r}, {self.related})"

    def __str__(self):
        return self.title


def test_a_class_prints_itself_wherever_text_is_made():
    bug = Bug("é", Bug("b"))
    shown = "Bug('é', [Bug('b', [])])"
    same([str(bug), f"{bug}", f"{bug} {len(str(bug))}", format(bug), "%s" % bug, "{}".format(bug)], ["é", "é", "é 1", "é", "é", "é"])
    same([repr(bug), f"{bug!r}", "%r" % (bug,), "{0!r}".format(bug), f"{[bug]}"[1:-1]], [shown] * 5)
    same((ascii(bug)[:10], f"{bug!s:>3}|{bug}|{bug}", str({"k": (bug.related[0],)})), ("Bug('\\xe9'", "  é|é|é", "{'k': (Bug('b', []),)}"))
    same([", ".join(map(str, [bug, bug])), sorted([bug, Bug("a")], key=str)[0].title], ["é, é", "a"])
    raises(ValueError, lambda: [].index(bug), shown + " is not in list")
    raises(TypeError, lambda: f"{hidden(bug):>5}")


def test_each_instance_is_asked_once_and_in_order():
    asked = []

    class Loud:
        def __init__(self, name):
            self.name = name

        def __repr__(self):
            asked.append(self.name)
            return self.name * len(asked)

        def described(self):
            return self.__repr__()

    a, b = Loud("a"), Loud("b")
    same(["%s %s %r" % (a, [b, a], b), str(a), b.described()], ["a [bb, aaa] bbbb", "aaaaa", "bbbbbb"])
    same(asked, list("ababab"))


def test_an_exception_prints_itself():
    class Failure(Exception):
        def __str__(self):
            return f"failure {self.args[0]}"

    class Tagged(Failure):
        def __repr__(self):
            return "tagged"

    class Plain(Exception):
        def __repr__(self):
            return "plain"

    same([str(Failure(1)), repr(Failure(1)), str(Tagged(2)), repr(Tagged(2))], ["failure 1", "Failure(1)", "failure 2", "tagged"])
    same([str(Plain("text")), str(ValueError(Bug("inner"))), str(KeyError(Bug("k")))], ["text", "inner", "Bug('k', [])"])


def test_printing_that_goes_wrong():
    class Wrong:
        def __str__(self):
            return 1

        def __repr__(self):
            raise KeyError("no text")

    raises(TypeError, lambda: str(Wrong()), "__str__ returned non-string (type int)")
    raises(KeyError, lambda: f"{[Bug('a'), Wrong()]}")
    looped = Bug("a")
    looped.related.append(looped)
    same(repr(looped), "Bug('a', [Bug('a', [...])])")


def test_an_instances_own_attribute_goes_before_its_classs():
    class Scale:
        unit = "m"

        @staticmethod
        def double(n):
            return 2 * n

        @classmethod
        def name(cls, prefix=""):
            return prefix + cls.unit

    plain, own = Scale(), Scale()
    own.unit, own.double = "cm", lambda n: n
    same([(each.unit, each.double(2), each.name(prefix="k")) for each in (Scale, plain, own)], [("m", 4, "km"), ("m", 4, "km"), ("cm", 2, "km")])
