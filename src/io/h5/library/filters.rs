//! Decoders for the compressions that detectors use and HDF5 lacks: bitshuffle, LZ4 and Zstd.

use std::ffi::{c_uint, c_void};

use hdf5::filters::Filter;
use hdf5_sys::h5::{H5allocate_memory, H5free_memory};
use hdf5_sys::h5z::{H5Z_CLASS_T_VERS, H5Z_FLAG_REVERSE, H5Z_class2_t, H5Zregister};
use ruzstd::decoding::FrameDecoder;

use super::opening::cause;
use crate::data::memory;
use crate::error::{Result, bail};

const LZ4: i32 = 32004;
const BITSHUFFLE: i32 = 32008;
const ZSTD: i32 = 32015;

/// Makes sure that HDF5 can undo a filter. A plugin that it finds by itself comes first.
pub fn require(filter: &Filter) -> Result<()> {
    let id = filter.id();
    let decode = match id {
        _ if filter.is_available() => return Ok(()),
        LZ4 => decode::<LZ4>,
        BITSHUFFLE => decode::<BITSHUFFLE>,
        ZSTD => decode::<ZSTD>,
        4 => bail!(
            File,
            "it is compressed with HDF5 filter 4 (szip), which this build does not have; repack it with gzip"
        ),
        _ => {
            let known =
                [(307, " (bzip2)"), (32001, " (Blosc)"), (32013, " (ZFP)"), (32026, " (Blosc2)")];
            let name = known.iter().find(|known| known.0 == id).map_or("", |known| known.1);
            bail!(
                File,
                "it is compressed with HDF5 filter {id}{name}, which needs a plugin: set \
                 HDF5_PLUGIN_PATH to its folder, such as hdf5plugin.PLUGIN_PATH of the Python package"
            );
        }
    };
    let class = H5Z_class2_t {
        version: H5Z_CLASS_T_VERS as _,
        id,
        decoder_present: 1,
        name: c"emc2d".as_ptr(),
        filter: Some(decode),
        ..Default::default()
    };
    // SAFETY: HDF5 copies the table, whose name and function last for ever.
    let register = || hdf5::h5check(unsafe { H5Zregister((&raw const class).cast()) });
    hdf5::sync::sync(register).map(drop).map_err(cause)
}

/// HDF5's form of a filter: it replaces the buffer and gives the new length, or 0 for a failure.
unsafe extern "C" fn decode<const ID: i32>(
    flags: c_uint,
    n_options: usize,
    options: *const c_uint,
    length: usize,
    capacity: *mut usize,
    buffer: *mut *mut c_void,
) -> usize {
    // SAFETY: HDF5 passes so many options and bytes, in a buffer that is the filter's to replace.
    unsafe {
        let options =
            if n_options > 0 { std::slice::from_raw_parts(options, n_options) } else { &[] };
        let packed = std::slice::from_raw_parts((*buffer).cast::<u8>(), length);
        let unpack = || match ID {
            _ if flags & H5Z_FLAG_REVERSE == 0 => None,
            LZ4 => lz4(packed),
            BITSHUFFLE => bitshuffle(packed, options),
            _ => zstd(packed),
        };
        let Ok(Some(plain)) = std::panic::catch_unwind(unpack) else { return 0 };
        let copy = H5allocate_memory(plain.len(), Default::default());
        if copy.is_null() {
            return 0;
        }
        copy.cast::<u8>().copy_from(plain.as_ptr(), plain.len());
        H5free_memory(buffer.replace(copy));
        *capacity = plain.len();
        plain.len()
    }
}

/// Takes a big-endian number of so many bytes off the front.
fn number(packed: &mut &[u8], width: usize) -> Option<usize> {
    let bytes = packed.split_off(..width)?;
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)).try_into().ok()
}

/// Takes a block, which starts with its length, off the front.
fn block<'a>(packed: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = number(packed, 4)?;
    packed.split_off(..length)
}

/// HDF5 allows a chunk 4 GiB, so more is damage.
fn room(length: usize) -> Option<Vec<u8>> {
    memory::zeros(u32::try_from(length).ok()? as usize).ok()
}

fn lz4_block(packed: &[u8], plain: &mut [u8]) -> Option<()> {
    (lz4_flex::block::decompress_into(packed, plain).ok()? == plain.len()).then_some(())
}

fn zstd_block(decoder: &mut FrameDecoder, packed: &[u8], plain: &mut [u8]) -> Option<()> {
    let is_whole = decoder.decode_all(packed, plain).ok()? == plain.len();
    let stored = decoder.get_checksum_from_data();
    (is_whole && (stored.is_none() || stored == decoder.get_calculated_checksum())).then_some(())
}

fn zstd(packed: &[u8]) -> Option<Vec<u8>> {
    let mut decoder = FrameDecoder::new();
    decoder.init(packed).ok()?;
    let mut plain = room(decoder.content_size().try_into().ok()?)?;
    zstd_block(&mut decoder, packed, &mut plain).map(|()| plain)
}

/// The length of the whole and of a block, then the blocks. One that did not shrink is stored as is.
fn lz4(mut packed: &[u8]) -> Option<Vec<u8>> {
    let mut plain = room(number(&mut packed, 8)?)?;
    for plain in plain.chunks_mut(number(&mut packed, 4).filter(|&length| length > 0)?) {
        match block(&mut packed)? {
            stored if stored.len() == plain.len() => plain.copy_from_slice(stored),
            stored => lz4_block(stored, plain)?,
        }
    }
    packed.is_empty().then_some(plain)
}

/// Blocks of a multiple of 8 values, each shuffled and perhaps compressed, then the rest as it is.
/// The options are two of version, a value's bytes, a block's values, and the compression.
fn bitshuffle(mut packed: &[u8], options: &[c_uint]) -> Option<Vec<u8>> {
    let option = |index: usize| options.get(index).map_or(0, |&value| value as usize);
    let (width, compression) = (Some(option(2)).filter(|&width| width > 0)?, option(4));
    let (length, block_bytes) = match compression {
        0 => (packed.len(), option(3).checked_mul(width)?),
        _ => (number(&mut packed, 8)?, number(&mut packed, 4)?),
    };
    let default = (8192 / width / 8 * 8).max(128) * width;
    let block_bytes = if block_bytes == 0 { default } else { block_bytes };
    if !block_bytes.is_multiple_of(8 * width) {
        return None;
    }
    let (mut plain, mut scratch) = (room(length)?, room(block_bytes.min(length))?);
    let (blocks, rest) = plain.split_at_mut(length - length % (8 * width));
    let mut decoder = FrameDecoder::new();
    for values in blocks.chunks_mut(block_bytes) {
        let rows = &mut scratch[..values.len()];
        match compression {
            0 => rows.copy_from_slice(packed.split_off(..values.len())?),
            2 => lz4_block(block(&mut packed)?, rows)?,
            3 => zstd_block(&mut decoder, block(&mut packed)?, rows)?,
            _ => return None,
        }
        unshuffle(rows, width, values);
    }
    (packed.len() == rest.len()).then(|| rest.copy_from_slice(packed))?;
    Some(plain)
}

/// Row `8 j + k` holds bit `k` of byte `j` of every value. `values` starts as zeros.
fn unshuffle(rows: &[u8], width: usize, values: &mut [u8]) {
    let row_bytes = values.len() / width / 8;
    for (byte, rows) in rows.chunks_exact(8 * row_bytes).enumerate() {
        for (bit, row) in rows.chunks_exact(row_bytes).enumerate() {
            // Photon counts leave most bits clear, so only the set ones are visited.
            for (group, flags) in row.chunks(8).enumerate() {
                let mut flags = flags.iter().rfold(0, |all, &eight| all << 8 | u64::from(eight));
                while flags != 0 {
                    let value = 64 * group + flags.trailing_zeros() as usize;
                    values[value * width + byte] |= 1 << bit;
                    flags &= flags - 1;
                }
            }
        }
    }
}
