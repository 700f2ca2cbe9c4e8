//! Splits the input into blocks, at offsets that do not depend on the sizes of the pushes.

use std::collections::VecDeque;
use std::mem;

/// Collects bytes into blocks. A short remainder is merged into the previous block, so that every
/// block has enough samples for its checks.
pub(super) struct BlockSplitter {
    block_bytes: usize,
    /// Every block boundary is a multiple of this number of bytes.
    alignment: usize,
    /// A full block that stays open until `current` is long enough to form a block of its own.
    pending: Vec<u8>,
    current: Vec<u8>,
    closed: VecDeque<Vec<u8>>,
}

impl BlockSplitter {
    pub(super) fn new(block_bytes: usize, alignment: usize) -> Self {
        let block_bytes = block_bytes.next_multiple_of(alignment);
        Self {
            block_bytes,
            alignment,
            pending: Vec::new(),
            current: Vec::new(),
            closed: VecDeque::new(),
        }
    }

    pub(super) fn push(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            self.current.reserve_exact(self.block_bytes - self.current.len());
            let (head, tail) =
                bytes.split_at(bytes.len().min(self.block_bytes - self.current.len()));
            self.current.extend_from_slice(head);
            bytes = tail;
            if self.current.len() >= self.block_bytes / 4 && !self.pending.is_empty() {
                self.closed.push_back(mem::take(&mut self.pending));
            }
            if self.current.len() == self.block_bytes {
                self.pending = mem::take(&mut self.current);
            }
        }
    }

    /// Closes the buffered bytes as two blocks, if each can have `min_bytes`, and returns whether
    /// it did. The second block's checks release the first one's output.
    pub(super) fn close_partial_blocks(&mut self, min_bytes: usize) -> bool {
        let half = (self.pending.len() + self.current.len()) / 2 / self.alignment * self.alignment;
        if half >= min_bytes {
            let mut first = self.take_all();
            self.current = first.split_off(2 * half);
            let second = first.split_off(half);
            self.closed.extend([first, second]);
        }
        half >= min_bytes
    }

    /// Converts every buffered byte to an `i64`. Later pushes must be in that format.
    pub(super) fn widen_to_i64(&mut self) {
        for block in self.closed.iter_mut().chain([&mut self.pending, &mut self.current]) {
            *block = block.iter().flat_map(|&byte| i64::from(byte).to_le_bytes()).collect();
        }
        (self.block_bytes, self.alignment) = (8 * self.block_bytes, 8 * self.alignment);
    }

    pub(super) fn close_last_block(&mut self) {
        let last = self.take_all();
        self.closed.extend((!last.is_empty()).then_some(last));
    }

    pub(super) fn pop(&mut self) -> Option<Vec<u8>> {
        self.closed.pop_front()
    }

    fn take_all(&mut self) -> Vec<u8> {
        if self.pending.is_empty() {
            return mem::take(&mut self.current);
        }
        self.pending.append(&mut self.current);
        mem::take(&mut self.pending)
    }
}
