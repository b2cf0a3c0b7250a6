"""Objects that move through states and keep their history."""


class Review:
    def __init__(self, title, needed=2):
        self.title = title
        self.needed = needed
        self.votes = {}
        self.history = []

    def vote(self, judge, verdict):
        self.votes[judge] = verdict
        self.history.append((judge, verdict))

    def state(self):
        if any(verdict == "reject" for verdict in self.votes.values()):
            return "rejected"
        return "approved" if len(self.votes) >= self.needed else "open"

    def __str__(self):
        return f"{self.title} ({self.state()}, {len(self.history)} votes)"


async def main():
    judges = ["safety", "style", "speed", "docs"]
    length = 0
    for turn in range(60):
        reviews = [Review(f"change {i}", needed=2 + i % 3) for i in range(500)]
        for i, review in enumerate(reviews):
            for j, judge in enumerate(judges):
                if review.state() != "open":
                    break
                review.vote(judge, "reject" if (i + j + turn) % 11 == 0 else "approve")
        length += len("\n".join(str(review) for review in reviews))
    return str(length)
