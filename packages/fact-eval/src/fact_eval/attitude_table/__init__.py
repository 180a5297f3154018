"""The flat table of attitudes, which serves spreadsheets, pandas and Hugging Face datasets.

It has a row for each attitude, and one for each sentence that has none. Its last column,
`original`, records what the row said when it was written. From that a reader can tell which cells
a person has edited, and can undo what a spreadsheet program did to the others.

`writing` defines the columns, and `cells` knows what programs do to a cell. `reading` gathers
rows into sentences, and `edits` works out the attitude of each row.
"""
