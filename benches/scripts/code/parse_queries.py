"""Tokenises and evaluates search queries by recursive descent."""


def tokens_of(query):
    return query.replace("(", " ( ").replace(")", " ) ").split()


def evaluate(tokens, labels):
    position = 0

    def take(token):
        nonlocal position
        if position < len(tokens) and tokens[position] == token:
            position += 1
            return True
        return False

    def term():
        nonlocal position
        if take("not"):
            return not term()
        if take("("):
            value = either()
            take(")")
            return value
        position += 1
        return tokens[position - 1] in labels

    def both():
        value = term()
        while take("and"):
            value = term() and value
        return value

    def either():
        value = both()
        while take("or"):
            value = both() or value
        return value

    return either()


async def main():
    names = ["bug", "docs", "urgent", "stale", "ui"]
    queries = [f"({names[i % 5]} or not {names[i % 3]}) and ({names[i % 4]} or {names[i % 2]} and not stale)" for i in range(100)]
    items = [{name for bit, name in enumerate(names) if i >> bit & 1} for i in range(320)]
    return str(sum(evaluate(tokens_of(query), labels) for query in queries for labels in items))
