//! How C puts the spelling of a type together, whichever source describes the type.

/// The part of a spelling that surrounds a variable's name. C spells a type from the inside out: for a pointer to an
/// array of `int`, this grows from nothing to `*` and `(*)[4]`, and the result is `int (*)[4]`.
#[derive(Default)]
pub(super) struct Declarator {
    text: String,
    starts_with_pointer: bool,
    /// Those that wait for the pointer or the name that they belong to.
    qualifiers: Vec<&'static str>,
}

impl Declarator {
    /// GCC gives a qualifier both to an array and to its elements, and C writes it once.
    pub(super) fn qualified(mut self, qualifier: &'static str) -> Self {
        if !self.qualifiers.contains(&qualifier) {
            self.qualifiers.push(qualifier);
        }
        self
    }

    /// `sign` is `*`, or such as `Class::*`.
    pub(super) fn pointer(self, sign: &str) -> Self {
        let space = if self.qualifiers.is_empty() { "" } else { self.space() };
        let text = [sign, &self.qualifiers.join(" "), space, &self.text].concat();
        Self { text, starts_with_pointer: true, qualifiers: Vec::new() }
    }

    /// C++ ignores the qualifiers of a reference.
    pub(super) fn reference(self, sign: &str) -> Self {
        Self { qualifiers: Vec::new(), ..self }.pointer(sign)
    }

    /// `lengths` is such as `[2][3]`. The qualifiers of an array are those of its elements.
    pub(super) fn array(self, lengths: &str) -> Self {
        let text =
            if self.starts_with_pointer { format!("({}){lengths}", self.text) } else { self.text + lengths };
        Self { text, starts_with_pointer: false, qualifiers: self.qualifiers }
    }

    /// A function has no qualifiers, and they would read as those of its result. A method has its own as the `ending`.
    pub(super) fn function(self, parameters: &str, ending: &str) -> Self {
        Self { qualifiers: Vec::new(), ..self }.array(&format!("({parameters}){ending}"))
    }

    /// The whole spelling, where the innermost type is `name` after a `keyword` such as `struct `.
    pub(super) fn around(self, keyword: &str, name: &str) -> String {
        let qualifiers = self.qualifiers.iter().flat_map(|&qualifier| [qualifier, " "]);
        qualifiers.chain([keyword, name, self.space(), &self.text]).collect()
    }

    /// What comes between a word and this.
    fn space(&self) -> &'static str {
        if self.text.is_empty() || self.text.starts_with('[') { "" } else { " " }
    }
}
