//! What a frame may be: a class at a rotation.

/// A class at one of the rotations. It stays valid when the number of classes changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, bytemuck::Zeroable)]
pub struct Pose {
    class: u16,
    rotation: u16,
}

impl Pose {
    pub fn new(class: usize, rotation: usize) -> Self {
        Self { class: class as u16, rotation: rotation as u16 }
    }

    pub fn class(self) -> usize {
        self.class.into()
    }

    pub fn rotation(self) -> usize {
        self.rotation.into()
    }
}

/// Numbers the poses. A *state* is a pose's number, and the classes of one rotation lie side by side.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StateSpace {
    pub n_classes: usize,
    pub n_rotations: usize,
}

impl StateSpace {
    pub fn n_states(self) -> usize {
        self.n_classes * self.n_rotations
    }

    #[inline(always)]
    pub fn state(self, class: usize, rotation: usize) -> usize {
        rotation * self.n_classes + class
    }

    pub fn state_of(self, pose: Pose) -> usize {
        self.state(pose.class(), pose.rotation())
    }

    #[inline(always)]
    pub fn pose(self, state: usize) -> Pose {
        let (state, n_classes) = (state as u32, self.n_classes as u32);
        Pose { class: (state % n_classes) as u16, rotation: (state / n_classes) as u16 }
    }

    /// A class's states, by rotation.
    pub fn states_of(self, class: usize) -> impl ExactSizeIterator<Item = usize> + Clone {
        (class..self.n_states()).step_by(self.n_classes)
    }
}
