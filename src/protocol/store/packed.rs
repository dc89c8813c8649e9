//! A value of any type in five words, so that small messages and replies need no allocation.
//!
//! The `send` benchmarks compare it with a boxed message.

use super::guard::guarded;
use std::any::TypeId;
use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};

type Space = MaybeUninit<[u64; 4]>;

/// Attaches static facts to a packed value without taking room in it.
pub trait Describe<Meta: 'static> {
    const META: &'static Meta;
}

impl Describe<()> for () {
    const META: &'static () = &();
}

struct Table<Meta: 'static> {
    type_id: TypeId,
    drop: unsafe fn(*mut Space),
    meta: &'static Meta,
}

/// Invariant: for the `T` that `table` was made from, `space` holds a `T` if `fits::<T>()`, and a
/// `Box<T>` otherwise.
pub struct Packed<Meta: 'static = ()> {
    table: &'static Table<Meta>,
    /// In a cell because the value may have cells of its own, which `get` exposes.
    space: UnsafeCell<Space>,
    /// The contents are `Send`, and not known to be anything else.
    contents: PhantomData<Box<dyn Send>>,
}

const fn fits<T>() -> bool {
    size_of::<T>() <= size_of::<Space>() && align_of::<T>() <= align_of::<Space>()
}

/// # Safety
/// `space` must hold a `T` as the invariant says, and must not be read again.
#[inline(always)]
unsafe fn read<T>(space: *mut Space) -> T {
    // SAFETY: the caller vouches for the contents, and `fits` for size and alignment.
    unsafe { if fits::<T>() { space.cast::<T>().read() } else { *space.cast::<Box<T>>().read() } }
}

/// # Safety
/// As for [`read`].
unsafe fn discard<T>(space: *mut Space) {
    if std::mem::needs_drop::<T>() || !fits::<T>() {
        // SAFETY: the caller's promise is the one that `read` asks for.
        let value = unsafe { read::<T>(space) };
        // Values are dropped in the middle of the protocol, which a user's panic must not unwind.
        guarded(|| drop(value)).ok();
    }
}

impl Packed {
    #[inline(always)]
    pub fn new<T: Send + 'static>(value: T) -> Self {
        Self::described::<T, ()>(value)
    }
}

impl<Meta> Packed<Meta> {
    #[inline(always)]
    pub fn described<T: Send + 'static, D: Describe<Meta>>(value: T) -> Self {
        let table =
            const { &Table { type_id: TypeId::of::<T>(), drop: discard::<T>, meta: D::META } };
        let mut space = Space::uninit();
        // SAFETY: `fits` checks that a `T` has room and alignment; a thin box always has.
        unsafe {
            if fits::<T>() {
                space.as_mut_ptr().cast::<T>().write(value);
            } else {
                space.as_mut_ptr().cast::<Box<T>>().write(Box::new(value));
            }
        }
        Self { table, space: UnsafeCell::new(space), contents: PhantomData }
    }

    #[inline(always)]
    pub fn meta(&self) -> &'static Meta {
        self.table.meta
    }

    /// Values with equal marks have the same type and description. The reverse is only usual.
    #[inline(always)]
    pub fn mark(&self) -> *const () {
        std::ptr::from_ref(self.table).cast()
    }

    #[inline(always)]
    pub fn type_id(&self) -> TypeId {
        self.table.type_id
    }

    #[inline(always)]
    pub fn get<T: 'static>(&self) -> Option<&T> {
        let space = self.space.get();
        // SAFETY: the type matches, so the invariant says what is there. It lives as long as `self`.
        (self.table.type_id == TypeId::of::<T>()).then(|| unsafe {
            if fits::<T>() { &*space.cast::<T>() } else { &**space.cast::<Box<T>>() }
        })
    }

    /// Panics if the value is not a `T`. It is then leaked, since the chance of a drop would keep
    /// the value out of registers.
    #[inline(always)]
    pub fn expect<T: 'static>(self) -> T {
        let this = ManuallyDrop::new(self);
        assert!(this.table.type_id == TypeId::of::<T>(), "the value has another type");
        // SAFETY: the type matches, and `this` is neither read again nor dropped.
        unsafe { read::<T>(this.space.get()) }
    }

    #[inline(always)]
    pub fn take<T: 'static>(self) -> Result<T, Self> {
        if self.table.type_id == TypeId::of::<T>() { Ok(self.expect()) } else { Err(self) }
    }
}

impl<Meta> Drop for Packed<Meta> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the table was made for the contents, and this is their last use.
        unsafe { (self.table.drop)(self.space.get()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;
    use std::sync::Arc;

    #[derive(Clone, Debug, PartialEq)]
    #[repr(align(64))]
    struct Aligned(u8);

    fn round_trip<T: Clone + Send + PartialEq + std::fmt::Debug + 'static>(value: T) {
        let packed = Packed::new(value.clone());
        assert_eq!(packed.get::<T>(), Some(&value));
        assert_eq!(packed.get::<i128>(), None);
        let packed = packed.take::<i128>().expect_err("another type");
        let packed = std::thread::spawn(|| packed).join().unwrap();
        assert_eq!(packed.take::<T>().ok(), Some(value));
    }

    #[test]
    fn values_of_every_shape_come_back() {
        round_trip(());
        round_trip([7u8; 32]);
        round_trip([7u8; 33]);
        round_trip(Aligned(7));
        round_trip(String::from("owned"));
    }

    #[test]
    fn a_value_is_dropped_once_inline_or_boxed() {
        let count = Arc::new(());
        drop((Packed::new(count.clone()), Packed::new((count.clone(), [0u8; 64]))));
        let taken = Packed::new(count.clone()).take::<Arc<()>>().ok();
        assert_eq!(Arc::strong_count(&count), 2);
        drop(taken);
        assert_eq!(Arc::strong_count(&count), 1);
    }

    #[test]
    #[should_panic = "another type"]
    fn a_value_is_never_read_as_another_type() {
        Packed::new(7u64).expect::<i64>();
    }

    #[test]
    fn a_cell_can_be_changed_in_place() {
        let packed = Packed::new(Cell::new(1));
        packed.get::<Cell<i32>>().unwrap().set(2);
        assert_eq!(packed.take::<Cell<i32>>().ok(), Some(Cell::new(2)));
    }

    #[test]
    fn a_panic_in_drop_goes_no_further() {
        struct Bomb(#[expect(dead_code)] Arc<()>);
        impl Drop for Bomb {
            fn drop(&mut self) {
                std::panic::resume_unwind(Box::new(()));
            }
        }
        let count = Arc::new(());
        drop(Packed::new(Bomb(count.clone())));
        assert_eq!(Arc::strong_count(&count), 1);
    }
}
