//! Containment of the panics of decoding libraries, some of which assert on a file's contents.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local!(static IS_CATCHING_PANICS: Cell<bool> = const { Cell::new(false) });

/// Runs `decode`, and returns `None` without printing a message if it panics.
///
/// The state of `decode` must not be reused after a panic. Other panics still reach the hook.
pub fn catch_panic<T>(decode: impl FnOnce() -> T) -> Option<T> {
    static INSTALL_HOOK: Once = Once::new();
    INSTALL_HOOK.call_once(|| {
        let previous_hook = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_CATCHING_PANICS.get() {
                previous_hook(info);
            }
        }));
    });
    let was_catching = IS_CATCHING_PANICS.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_CATCHING_PANICS.set(was_catching);
    result.ok()
}
