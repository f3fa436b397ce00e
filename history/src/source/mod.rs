//! Opens a file or a pipe of any supported format, and presents it as delimited text that can be read more than once.

mod folder;
mod json_lines;
mod parquet;
mod workbook;

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
pub use folder::files_in;

use crate::limits;
use crate::notes::Notes;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    JsonLines,
    Parquet,
    Workbook,
    /// A file that had a time column for each tag, and has been converted to a long file.
    TimeForEachTag,
}

pub struct Source {
    /// The name for messages.
    pub name: String,
    pub format: Format,
    storage: Storage,
    is_gzipped: bool,
}

enum Storage {
    Path(PathBuf),
    /// A nameless temporary file, for what came through a pipe or was converted.
    Spool(Arc<Mutex<File>>),
}

pub type Csv<'a> = csv::Writer<&'a File>;

impl Source {
    pub fn name_of(path: &Path) -> String {
        if path == "-" { "standard input".into() } else { path.display().to_string() }
    }

    /// Detects the format from the content, not from the file's name.
    pub fn open(path: &Path, notes: &Notes) -> Result<Self> {
        let storage = match path {
            _ if path == "-" => Storage::copy_of(io::stdin())?,
            _ if path.is_file() => Storage::Path(path.into()),
            _ => Storage::copy_of(File::open(path)?)?,
        };
        let is_gzipped = start_of(storage.bytes()?)?.starts_with(b"\x1f\x8b");
        let source = Self { name: Self::name_of(path), format: Format::Text, storage, is_gzipped };
        match start_of(source.text()?)?.trim_ascii_start() {
            [b'P', b'A', b'R', b'1', 0x15, ..] => {
                source.converted(Format::Parquet, |source, csv| parquet::convert(source.file()?, csv))
            }
            [b'P', b'K', 3, 4, ..] => {
                source.converted(Format::Workbook, |source, csv| workbook::convert(source.file()?, csv, notes))
            }
            [b'{', ..] => source.converted(Format::JsonLines, json_lines::convert),
            [0xd0, 0xcf, 0x11, 0xe0, ..] => bail!("it is an old or encrypted Excel file; save it as .xlsx or CSV"),
            [b'[', rest @ ..] if rest.trim_ascii_start().starts_with(b"{") => {
                bail!("it is a JSON array; write one object a line, as `jq -c '.[]'` does")
            }
            start if start.contains(&0) => {
                bail!("it is not text with a known encoding, nor .xlsx, Parquet or gzip; save it as UTF-8 CSV")
            }
            _ => Ok(source),
        }
    }

    /// A new reader of the text, decompressed, and converted to UTF-8 if a byte-order mark indicates UTF-16.
    pub fn text(&self) -> Result<impl Read + Send + use<>> {
        Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(self.unpacked()?))
    }

    /// The number of the text's first line. A converted file gains a header that its original lacks.
    pub fn first_line(&self) -> u64 {
        u64::from(matches!(self.format, Format::Text | Format::Workbook))
    }

    fn unpacked(&self) -> Result<Box<dyn Read + Send>> {
        let bytes = self.storage.bytes()?;
        Ok(match self.is_gzipped {
            true => {
                Box::new(Unpacker { decoder: MultiGzDecoder::new(BufReader::new(bytes.take(u64::MAX))), unpacked: 0 })
            }
            false => bytes,
        })
    }

    /// A seekable file, for the formats that need random access.
    fn file(&self) -> Result<File> {
        match &self.storage {
            Storage::Path(path) if !self.is_gzipped => Ok(File::open(path)?),
            _ => spool(self.unpacked()?),
        }
    }

    pub fn converted(&self, format: Format, convert: impl FnOnce(&Self, &mut Csv<'_>) -> Result<()>) -> Result<Self> {
        let file = temporary_file()?;
        let mut csv = csv::WriterBuilder::new().flexible(true).from_writer(&file);
        convert(self, &mut csv)?;
        csv.flush()?;
        drop(csv);
        Ok(Self { format, storage: Storage::Spool(Arc::new(file.into())), is_gzipped: false, name: self.name.clone() })
    }
}

impl Storage {
    fn copy_of(bytes: impl Read) -> Result<Self> {
        Ok(Self::Spool(Arc::new(spool(bytes)?.into())))
    }

    fn bytes(&self) -> Result<Box<dyn Read + Send>> {
        Ok(match self {
            Self::Path(path) => Box::new(File::open(path)?),
            Self::Spool(file) => Box::new(SpoolReader { file: file.clone(), position: 0 }),
        })
    }
}

fn temporary_file() -> Result<File> {
    tempfile::tempfile().context("cannot make a temporary file; set TMPDIR to a folder with room")
}

fn spool(mut bytes: impl Read) -> Result<File> {
    let mut file = temporary_file()?;
    io::copy(&mut bytes, &mut file)?;
    file.rewind()?;
    Ok(file)
}

fn start_of(bytes: impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    bytes.take(64).read_to_end(&mut start)?;
    Ok(start)
}

/// One of several readers of a file, each at its own position.
struct SpoolReader {
    file: Arc<Mutex<File>>,
    position: u64,
}

impl Read for SpoolReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.position))?;
        file.read(buffer).inspect(|&length| self.position += length as u64)
    }
}

/// A gzip decoder that enforces the limit on expansion.
struct Unpacker<R> {
    /// The `Take` only counts compressed bytes.
    decoder: MultiGzDecoder<BufReader<io::Take<R>>>,
    unpacked: u64,
}

impl<R: Read> Read for Unpacker<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let damaged = |error| io::Error::other(format!("its gzip data is cut short or damaged: {error}"));
        let length = self.decoder.read(buffer).map_err(damaged)?;
        self.unpacked += length as u64;
        let packed = u64::MAX - self.decoder.get_ref().get_ref().limit();
        limits::check_expansion(packed, self.unpacked).map_err(io::Error::other)?;
        Ok(length)
    }
}
