"""Floats in a dict, sorted by its own `get`."""


def expected(a, b):
    return 1 / (1 + 10 ** ((b - a) / 400))


async def main():
    players = {f"draft-{i}": 1000.0 for i in range(64)}
    for turn in range(6000):
        order = sorted(players, key=players.get, reverse=True)
        for a, b in zip(order[::2], order[1::2]):
            won = (len(a) + ord(b[-1]) + turn) % 3 > 0
            delta = 24 * (won - expected(players[a], players[b]))
            players[a] += delta
            players[b] -= delta
    return f"{max(players.values()):.1f}"
