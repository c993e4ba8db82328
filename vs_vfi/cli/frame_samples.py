"""Selection of short frame ranges that represent a clip."""


def select_sample_ranges(frame_range: range, sample_length: int, max_count: int) -> list[range]:
    """Return 1 to `max_count` disjoint ranges of at most `sample_length` frames, evenly spaced over `frame_range`."""
    count = max(min(len(frame_range) // sample_length, max_count), 1)
    centers = [(2 * index + 1) * len(frame_range) // (2 * count) for index in range(count)]
    return [frame_range[max(center - sample_length // 2, 0) :][:sample_length] for center in centers]
