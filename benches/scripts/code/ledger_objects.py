"""Classes, methods, properties and exceptions."""


class OverBudget(Exception):
    pass


class Lane:
    def __init__(self, name, budget):
        self.name = name
        self.budget = budget
        self.spent = 0

    @property
    def left(self):
        return self.budget - self.spent

    def charge(self, tokens):
        if tokens > self.left:
            raise OverBudget(self.name)
        self.spent += tokens


async def main():
    refused = 0
    for turn in range(300):
        lanes = [Lane(f"lane {i}", 900 + i) for i in range(200)]
        for step in range(12):
            for lane in lanes:
                try:
                    lane.charge(60 + (step + turn) % 40)
                except OverBudget:
                    refused += 1
    return str(refused)
