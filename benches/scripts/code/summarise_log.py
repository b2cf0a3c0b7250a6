"""Splitting lines into a Counter and a defaultdict of sets."""


async def main():
    lines = [f"2026-03-{1 + i % 28:02d}T{i % 24:02d}:{i * 7 % 60:02d}:00 user{i % 53} {'GET' if i % 4 else 'POST'} /api/v{i % 3}/items/{i % 97} {200 if i % 11 else 500}" for i in range(4000)]
    for _ in range(40):
        errors, minutes = Counter(), defaultdict(set)
        for line in lines:
            stamp, user, verb, path, status = line.split()
            day, clock = stamp.split("T")
            h, m, _ = clock.split(":")
            minutes[user].add(int(h) * 60 + int(m))
            if status != "200":
                errors[verb + " " + path.rsplit("/", 1)[0]] += 1
    return str(errors.most_common(2)) + str(max(len(v) for v in minutes.values()))
