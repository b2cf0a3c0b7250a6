def test_f_strings_of_pep_701():
    row, lines = {"k": 1}, ["a", "b"]
    same(f"{row["k"]} {"\n".join(lines)} {f"{f"{row["k"]:>{2}}"}"}", "1 a\nb  1")
    same(f"{
        row["k"]  # a comment
        + 1
    }", "2")


def test_sum_carries_rounding_errors():
    same([sum([0.1] * 10), sum(x for x in [1e100, 1.0, -1e100])], [1.0, 1.0])


def test_slices_are_keys():
    same({slice(1, 2): "a"}[1:2], "a")
