"""What every view shows of a sentence: its attitudes in order, and whose view each one is."""

from fact_eval.mentions import in_sentence_order, occurrences, place
from fact_eval.records import AUTHOR, DUMMY, GEN, Attitude, Mention, Record, chain_of

#: What a reader is shown for each source that is not a word of the sentence.
UNNAMED_SOURCES = {
    AUTHOR: "Author",
    GEN: f"people in general ({GEN})",
    DUMMY: f"unnamed speaker ({DUMMY})",
}


def ordered_attitudes(record: Record) -> list[Attitude]:
    """Return a record's attitudes in sentence order, with offsets for the words of its text."""
    return in_sentence_order(place(record.attitudes, record.text))


def source_title(attitude: Attitude, with_speakers: bool = True) -> str:
    """Return whose attitude this is, for a reader: `Author`, `Wu` or `Li Wu › Ana Ruiz (she)`."""
    chain = chain_of(attitude) if attitude.source else ()
    if not chain:
        return UNNAMED_SOURCES[AUTHOR]
    return " › ".join([_mention_title(source, with_speakers) for source in chain])


def _mention_title(source: Mention, with_speaker: bool) -> str:
    """Return a source's speaker, and beside it the source's word unless the name has that word."""
    if with_speaker and source.speaker:
        if occurrences(source.text, source.speaker):
            return source.speaker
        return f"{source.speaker} ({source.text})"
    if source.start is None:
        return UNNAMED_SOURCES.get(source.text, source.text)
    return source.text
