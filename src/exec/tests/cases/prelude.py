CHECKS_MESSAGES = True


def same(found, expected):
    assert repr(found) == repr(expected), f"{found!r} is not {expected!r}"


def raises(kind, function, message=None):
    try:
        result = function()
    except kind as error:
        if message is not None and CHECKS_MESSAGES:
            same(str(error), message)
        return error
    assert False, f"{result!r} instead of a {kind.__name__}"


def hidden(value):
    """Keeps a value's type from the checker, which would refuse code that is certain to fail."""
    return value
