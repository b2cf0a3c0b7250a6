"""Gives each job to the worker that is free first."""


def schedule(jobs, workers):
    free_at = [0] * workers
    placed = []
    for name, seconds in sorted(jobs, key=lambda job: (-job[1], job[0])):
        worker = min(range(workers), key=lambda w: free_at[w])
        placed.append((name, worker, free_at[worker]))
        free_at[worker] += seconds
    return placed, max(free_at)


async def main():
    jobs = [(f"job-{i:04}", 5 + i * 37 % 211) for i in range(1500)]
    total = 0
    for workers in list(range(2, 18)) * 4:
        placed, end = schedule(jobs, workers)
        total += end + len(placed)
    return str(total)
