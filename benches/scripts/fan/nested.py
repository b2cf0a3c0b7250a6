"""A pipeline whose second stage fans out again through a helper: 20,000 agents."""


async def put_to_a_vote(finding, path):
    votes = await parallel([lambda n=n: agent(f"Judge {n}, is this real in {path}? {finding}") for n in range(3)])
    return sum(len(vote) for vote in votes if vote)


async def main():
    paths = [f"lib/part_{n}.rs" for n in range(5000)]
    sizes = await pipeline(paths, lambda path: agent(f"Find a bug in {path}.", {"label": path}), put_to_a_vote)
    return str(sum(size for size in sizes if size))
