//! Short names for content, to tell later whether it has changed.

use sha2::{Digest, Sha256};

/// The SHA-256 of `bytes`, in hex.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    base16ct::lower::encode_string(&Sha256::digest(bytes))
}
