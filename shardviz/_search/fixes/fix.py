from ..printing.code import as_code


class Fix:
    def __init__(self, compiled, effect):
        self.compiled = self.core = compiled
        self.effect = effect(compiled)

    @property
    def report(self):
        return self.core.public

    @property
    def text(self):
        return as_code(self.core.change, self.core.subject, self.core.hardware)

    def places(self, clock):
        return ()

    def __repr__(self):
        return f"Fix that {self.effect}:\n{self.text}"
