"""Checks nested records against a schema, and lists what is wrong."""

TYPES = {"string": str, "integer": int, "array": list, "object": dict}


def problems(value, schema, where):
    if not isinstance(value, TYPES[schema["type"]]):
        return [f"{where}: not {schema['type']}"]
    found = []
    if schema["type"] == "object":
        for name, inner in schema["properties"].items():
            if name in value:
                found.extend(problems(value[name], inner, where + "." + name))
            else:
                found.append(f"{where}: no {name}")
    elif schema["type"] == "array":
        for index, item in enumerate(value):
            found.extend(problems(item, schema["items"], f"{where}[{index}]"))
    return found


async def main():
    note = {"type": "object", "properties": {"line": {"type": "integer"}, "text": {"type": "string"}}}
    schema = {"type": "object", "properties": {"file": {"type": "string"}, "notes": {"type": "array", "items": note}}}
    records = [{"file": f"f{i}.rs", "notes": [{"line": j if j % 7 else "?", "text": "slow"} for j in range(i % 6)]} for i in range(1000)]
    return str(sum(len(problems(record, schema, "$")) for _ in range(50) for record in records))
