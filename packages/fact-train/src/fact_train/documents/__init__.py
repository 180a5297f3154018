"""Reading the input of a prediction: files, documents, sentences and quotations."""
