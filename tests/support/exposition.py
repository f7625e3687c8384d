"""Reading exposition text with a parser that is not forewarn's."""

from prometheus_client.parser import text_string_to_metric_families


class Scrape:
    def __init__(self, text):
        self.text = text.decode() if isinstance(text, bytes) else text
        self.samples = [s for family in text_string_to_metric_families(self.text) for s in family.samples]
        keys = [(s.name, frozenset(pair for pair in s.labels.items() if pair[1])) for s in self.samples]
        assert len(set(keys)) == len(keys), "a series appears twice"

    def select(self, name, /, **labels):
        return [s for s in self.samples if s.name == name and labels.items() <= s.labels.items()]

    def value(self, name, /, **labels):
        """Give the value of the one series that matches, or None if it is absent."""
        found = self.select(name, **labels)
        assert len(found) <= 1, found
        return found[0].value if found else None

    def by(self, name, label, /, **labels):
        return {sample.labels[label]: sample.value for sample in self.select(name, **labels)}
