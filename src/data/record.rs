//! Plain structures that the host and the GPU kernels share, declared once for both.

/// A type that the kernels know by a name.
pub trait Record: bytemuck::Pod {
    const NAME: &str;
    /// Its fields, as C declares them; none for a number.
    fn fields() -> String {
        String::new()
    }
}

impl Record for u32 {
    const NAME: &str = "u32";
}

impl Record for u64 {
    const NAME: &str = "u64";
}

impl Record for f32 {
    const NAME: &str = "float";
}

impl Record for f64 {
    const NAME: &str = "double";
}

/// Declares structures of numbers. `Pod` refuses padding, so C lays them out as Rust does.
macro_rules! records {
    ($($(#[$note:meta])* $name:ident { $($(#[$remark:meta])* $field:ident: $type:ty),+ $(,)? })+) => {$(
        $(#[$note])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(C)]
        pub struct $name { $($(#[$remark])* pub $field: $type),+ }

        impl $crate::data::record::Record for $name {
            const NAME: &str = stringify!($name);

            fn fields() -> String {
                [$(format!("{} {};", <$type>::NAME, stringify!($field))),+].join(" ")
            }
        }
    )+};
}
pub(crate) use records;
