"""Graph work: sets, a queue with pop(0), and recursion."""


def build(size):
    return {f"pkg{i}": {f"pkg{(i * k + 3) % i}" for k in (2, 5, 11)} if i else set() for i in range(size)}


def order(graph):
    waiting = {name: len(needs) for name, needs in graph.items()}
    users = defaultdict(list)
    for name, needs in graph.items():
        for need in sorted(needs):
            users[need].append(name)
    queue, done = [name for name, count in waiting.items() if count == 0], []
    while queue:
        name = queue.pop(0)
        done.append(name)
        for user in users[name]:
            waiting[user] -= 1
            if not waiting[user]:
                queue.append(user)
    return done


def depth(graph, name, known):
    if name not in known:
        known[name] = 1 + max((depth(graph, need, known) for need in graph[name]), default=0)
    return known[name]


async def main():
    total = 0
    for _ in range(40):
        graph, known = build(3000), {}
        total += sum(depth(graph, name, known) for name in order(graph))
    return str(total)
