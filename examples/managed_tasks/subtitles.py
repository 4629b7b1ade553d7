def count_words(lines: list[str]) -> dict[str, int]:
    print(f"Reading {len(lines)} lines")
    return {"words": sum(len(line.split()) for line in lines)}
