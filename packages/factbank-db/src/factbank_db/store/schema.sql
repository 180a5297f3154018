-- Format 1 of the store. docs/store.md describes it.

CREATE TABLE corpora (
    corpus_id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    format TEXT NOT NULL,
    projection TEXT NOT NULL,
    split_method TEXT NOT NULL,
    file_counts TEXT NOT NULL  -- a JSON object
);

CREATE TABLE notes (
    note_id INTEGER PRIMARY KEY,
    corpus_id INTEGER NOT NULL REFERENCES corpora ON DELETE CASCADE,
    kind TEXT NOT NULL,
    place TEXT NOT NULL,
    detail TEXT NOT NULL
);

CREATE TABLE documents (
    document_id INTEGER PRIMARY KEY,
    corpus_id INTEGER NOT NULL REFERENCES corpora ON DELETE CASCADE,
    name TEXT NOT NULL,
    UNIQUE (corpus_id, name)
);

CREATE TABLE sentences (
    sentence_id INTEGER PRIMARY KEY,
    corpus_id INTEGER NOT NULL REFERENCES corpora ON DELETE CASCADE,
    document_id INTEGER REFERENCES documents ON DELETE CASCADE,
    record_id TEXT NOT NULL,
    text TEXT NOT NULL,
    split TEXT NOT NULL CHECK (split = 'train' OR split = 'dev' OR split = 'test'),
    projection TEXT NOT NULL,
    exhaustive INTEGER NOT NULL CHECK (exhaustive IN (0, 1)),
    extra TEXT,  -- the record's other fields, as a JSON object
    UNIQUE (corpus_id, record_id)
);
CREATE INDEX sentences_of_document ON sentences (document_id) WHERE document_id IS NOT NULL;

-- What the 2017 projection and the 2022 split need from FactBank's token table.
CREATE TABLE factbank_sentences (
    sentence_id INTEGER PRIMARY KEY REFERENCES sentences ON DELETE CASCADE,
    token_order INTEGER NOT NULL,
    token_count INTEGER NOT NULL CHECK (token_count >= 0),
    matched_labels INTEGER NOT NULL CHECK (matched_labels >= 0)
);

CREATE TABLE mentions (
    mention_id INTEGER PRIMARY KEY,
    sentence_id INTEGER NOT NULL REFERENCES sentences ON DELETE CASCADE,
    text TEXT NOT NULL,
    start_offset INTEGER CHECK (start_offset >= 0),
    end_offset INTEGER CHECK (end_offset >= start_offset),
    same_as_mention_id INTEGER REFERENCES mentions CHECK (same_as_mention_id < mention_id),
    CHECK ((start_offset IS NULL) = (end_offset IS NULL))
);
CREATE INDEX mentions_of_sentence ON mentions (sentence_id);
CREATE INDEX coreferent_mentions ON mentions (same_as_mention_id)
    WHERE same_as_mention_id IS NOT NULL;

-- A store of factbank-db 0.1 lacks this table, and gains it with its next change.
CREATE TABLE IF NOT EXISTS mention_details (
    mention_id INTEGER PRIMARY KEY REFERENCES mentions ON DELETE CASCADE,
    speaker TEXT,
    phrase_start INTEGER CHECK (phrase_start >= 0),
    phrase_end INTEGER CHECK (phrase_end > phrase_start),
    CHECK ((phrase_start IS NULL) = (phrase_end IS NULL))
);

-- A tree for each sentence, with the author at its root. A parent precedes its children,
-- so there can be no cycle.
CREATE TABLE sources (
    source_id INTEGER PRIMARY KEY,
    sentence_id INTEGER NOT NULL REFERENCES sentences ON DELETE CASCADE,
    parent_source_id INTEGER REFERENCES sources CHECK (parent_source_id < source_id),
    mention_id INTEGER REFERENCES mentions,
    nesting_level INTEGER NOT NULL CHECK (nesting_level >= 0),
    CHECK ((nesting_level = 0) = (parent_source_id IS NULL)),
    CHECK ((nesting_level = 0) = (mention_id IS NULL))
);
CREATE INDEX sources_of_sentence ON sources (sentence_id);
CREATE INDEX sources_of_parent ON sources (parent_source_id) WHERE parent_source_id IS NOT NULL;
CREATE INDEX sources_of_mention ON sources (mention_id) WHERE mention_id IS NOT NULL;

CREATE TABLE attitudes (
    attitude_id INTEGER PRIMARY KEY,
    source_id INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    target_mention_id INTEGER NOT NULL REFERENCES mentions,
    label TEXT CHECK (
        label = 'CT+' OR label = 'UU' OR label = 'PR+' OR label = 'CT-' OR label = 'PR-'
    ),
    score REAL CHECK (score BETWEEN -3 AND 3),
    raw_label TEXT,
    confidence REAL
);
CREATE INDEX attitudes_of_source ON attitudes (source_id);
CREATE INDEX attitudes_of_target ON attitudes (target_mention_id);

CREATE VIEW sentence_view AS
SELECT sentence_id, corpora.name AS corpus, documents.name AS document, record_id, split,
    text AS sentence
FROM sentences
JOIN corpora USING (corpus_id)
LEFT JOIN documents USING (document_id);

CREATE VIEW chain_view AS
WITH RECURSIVE chains (source_id, sentence_id, depth, chain, source, source_start, source_end) AS (
    SELECT source_id, sentence_id, 0, 'AUTHOR', 'AUTHOR', NULL, NULL
    FROM sources WHERE parent_source_id IS NULL
    UNION ALL
    SELECT child.source_id, child.sentence_id, depth + 1, chain || ' > ' || text, text,
        start_offset, end_offset
    FROM chains
    JOIN sources AS child ON child.parent_source_id = chains.source_id
    JOIN mentions USING (mention_id)
)
SELECT * FROM chains;

CREATE VIEW attitude_view AS
SELECT attitude_id, corpus, document, record_id, split, sentence, chain, depth, source,
    source_start, source_end, targets.text AS target, targets.start_offset AS target_start,
    targets.end_offset AS target_end, label, raw_label, score
FROM chain_view
JOIN attitudes USING (source_id)
JOIN mentions AS targets ON targets.mention_id = target_mention_id
JOIN sentence_view ON sentence_view.sentence_id = chain_view.sentence_id;

CREATE VIEW author_view AS
SELECT attitude_id, corpus, document, record_id, split, sentence, target, target_start,
    target_end, label, raw_label, score
FROM attitude_view WHERE depth = 0;
