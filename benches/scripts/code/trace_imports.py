"""Finds the modules that a change can reach, nearest first."""


def reached_from(start, importers):
    distance = {start: 0}
    queue = [start]
    for module in queue:
        for importer in importers.get(module, ()):
            if importer not in distance:
                distance[importer] = distance[module] + 1
                queue.append(importer)
    return distance


async def main():
    names = [f"app.layer{i % 12}.module{i}" for i in range(900)]
    importers = {name: [names[(i * step + 7) % 900] for step in (2, 5, 11)] for i, name in enumerate(names) if i % 10}
    furthest = [max(reached_from(name, importers).values()) for name in names[:600]]
    return str(Counter(furthest).most_common(3))
