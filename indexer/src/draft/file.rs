//! Source files.

/// A [`File`](probedex_schema::File) as one unit spells it.
pub(crate) struct DraftFile {
    pub(crate) path: String,
    pub(crate) name: String,
    pub(crate) directory: Option<String>,
    pub(crate) md5: Option<[u8; 16]>,
    /// The folder that the link ran in, if the unit is one that GCC's link-time optimisation has made.
    pub(crate) link_folder: Option<String>,
}
