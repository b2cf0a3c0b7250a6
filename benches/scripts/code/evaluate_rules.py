"""Evaluates nested rules through small recursive helpers."""


def compare(value, operator, limit, negate=False):
    holds = value > limit if operator == ">" else value == limit
    return holds != negate


def matches(rule, item):
    if "all" in rule:
        for part in rule["all"]:
            if not matches(part, item):
                return False
        return True
    return compare(item[rule["field"]], rule["operator"], rule["limit"], negate=rule.get("negate", False))


async def main():
    size = {"field": "size", "operator": ">", "limit": 20}
    kind = {"field": "kind", "operator": "=", "limit": "test", "negate": True}
    rule = {"all": [size, {"all": [kind, {"field": "age", "operator": ">", "limit": 3}]}]}
    items = [{"size": i % 90, "kind": ["code", "test", "doc"][i % 3], "age": i % 11} for i in range(2000)]
    return str(sum(matches(rule, item) for _ in range(120) for item in items))
