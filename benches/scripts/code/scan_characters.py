"""A character at a time over text that is not ASCII, with a string that keeps growing."""


async def main():
    text = "Résumé — naïve café (42 €), “quoted” 漢字; next line\n" * 4000
    words = 0
    for _ in range(5):
        i, out, word = 0, "", ""
        while i < len(text):
            c = text[i]
            if c.isalnum():
                word += c
            elif word:
                out += word.lower() + " "
                word = ""
                words += 1
            i += 1
    return f"{words} {len(out)}"
