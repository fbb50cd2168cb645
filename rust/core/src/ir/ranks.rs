//! The ranks that a value may have, where its path through branches and loops decides.

/// A few ranks, or any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ranks(u32);

impl Ranks {
    /// Of the elements of an empty sequence.
    pub const NONE: Ranks = Ranks(0);
    pub const ANY: Ranks = Ranks(u32::MAX);
    /// More than these count as any, so that a rank which grows with each iteration reaches a fixpoint.
    const MOST: u32 = 8;

    pub fn only(rank: usize) -> Ranks {
        1u32.checked_shl(rank as u32).map_or(Ranks::ANY, Ranks)
    }

    /// A rank, and up to `steps` below it.
    pub fn down_from(rank: usize, steps: usize) -> Ranks {
        (rank.saturating_sub(steps)..rank).fold(Ranks::only(rank), |ranks, rank| ranks.or(Ranks::only(rank)))
    }

    pub fn or(self, other: Ranks) -> Ranks {
        let either = self.0 | other.0;
        if either.count_ones() > Ranks::MOST { Ranks::ANY } else { Ranks(either) }
    }

    pub fn with_one_more_axis(self) -> Ranks {
        if self == Ranks::ANY { self } else { Ranks(self.0 << 1) }
    }

    /// In rising order; `None` for any.
    pub fn listed(self) -> Option<Vec<usize>> {
        (self != Ranks::ANY).then(|| (0..u32::BITS as usize).filter(|rank| self.0 >> rank & 1 == 1).collect())
    }
}
