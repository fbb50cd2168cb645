//! The formulas against plain loops over the cells.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Bins, Crop, Slide, same_padding};
use crate::ir::{Dim, Graph};

fn slide(size: i64, kernel: i64, stride: i64, before: i64, after: i64) -> Slide<'static> {
    Slide { size: size.into(), kernel: kernel.into(), stride, before: before.into(), after: after.into() }
}

#[test]
fn window_counts_and_end_padding() {
    // size, kernel, stride, before, after, ceil_mode => windows, end padding
    let rows = [
        (7, 3, 2, 1, 1, false, 4, 1),
        (6, 3, 2, 0, 0, false, 2, 0),
        (6, 3, 2, 0, 0, true, 3, 1),
        (2, 3, 3, 0, 0, false, 1, 1), // the kernel passes the input by less than a stride
        (5, 2, 2, 1, 1, true, 4, 2),  // the last window starts past the input
        (5, 3, 1, 0, 2, false, 5, 2),
    ];
    for (size, kernel, stride, before, after, ceil_mode, windows, end) in rows {
        let slide = slide(size, kernel, stride, before, after);
        assert_eq!((slide.count(ceil_mode), slide.end_padding(ceil_mode)), (windows.into(), end.into()), "{slide:?}");
    }
}

#[test]
fn same_on_a_transposed_convolution_is_not_size_times_stride() {
    for (size, wanted) in [(5, 9), (6, 12)] {
        let (before, after) = same_padding(size.into(), 3.into(), 2);
        let crop = Crop::new(&Slide { before, after, ..slide(size, 3, 2, 0, 0) }, 0, None);
        assert_eq!(Dim::Known((size - 1) * 2 + 3) - crop.before - crop.after, wanted.into());
    }
}

/// The first cell of each window, found by stepping.
fn stepped_starts(size: i64, kernel: i64, stride: i64, before: i64, after: i64, ceil_mode: bool) -> Vec<i64> {
    let mut starts = vec![-before];
    while let Some(&last) = starts.last() {
        let has_next = if ceil_mode { last + kernel < size + after } else { last + stride + kernel <= size + after };
        if !has_next {
            break;
        }
        starts.push(last + stride);
    }
    starts
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_global_rejects: 10_000, ..ProptestConfig::default() })]

    #[test]
    fn windows_match_loops(size in 1i64..20, kernel in 1i64..7, stride in 1i64..5, before in 0i64..4, after in 0i64..4, ceil_mode: bool) {
        prop_assume!(kernel <= size + before + after);
        let g = Graph::new(None, 0);
        let slide = slide(size, kernel, stride, before, after);
        let starts = stepped_starts(size, kernel, stride, before, after, ceil_mode);
        let count = slide.count(ceil_mode);
        prop_assert_eq!(count, Dim::Known(starts.len() as i64));

        let end = slide.end_padding(ceil_mode).known().unwrap();
        prop_assert_eq!(&stepped_starts(size, kernel, stride, before, end, false), &starts);

        let cells_in = |low: i64, high: i64| starts.iter().map(|&start| (start..start + kernel).filter(|cell| (low..high).contains(cell)).count() as i64).collect::<Vec<_>>();
        let at_least_none = |counts: Vec<i64>| counts.into_iter().map(|count| count.max(0)).collect::<Vec<_>>();
        prop_assert_eq!(at_least_none(slide.cells_inside(&g, count).as_ints().unwrap()), cells_in(0, size));
        let with_padding = cells_in(-before, size + before);
        prop_assert_eq!(slide.divides_by_kernel(ceil_mode), with_padding.iter().all(|&cells| cells == kernel));
        prop_assert_eq!(at_least_none(slide.cells_with_padding(&g, count).as_ints().unwrap()), with_padding);
    }

    #[test]
    fn the_padding_for_an_unknown_size_gives_the_same_windows(size in 1i64..20, kernel in 1i64..7, stride in 1i64..5, before in 0i64..4, after in 0i64..4, ceil_mode: bool) {
        prop_assume!(kernel <= size + before + after);
        let g = Graph::new(None, 0);
        let unknown = Dim::Computed(g.input(crate::ir::Type::fixed(crate::ir::tensor::DType::I64, &[1])));
        let end = Slide { size: unknown, ..slide(size, kernel, stride, before, after) }.end_padding(ceil_mode).known().unwrap();
        prop_assert_eq!(stepped_starts(size, kernel, stride, before, end, false), stepped_starts(size, kernel, stride, before, after, ceil_mode));
    }

    #[test]
    fn same_padding_is_the_least_that_gives_a_window_for_each_stride(size in 1i64..30, kernel in 1i64..8, stride in 1i64..5) {
        let wanted = (0..size).step_by(stride as usize).count();
        let fits = |total: &i64| kernel <= size + total && stepped_starts(size, kernel, stride, 0, *total, false).len() >= wanted;
        let total = (0..).find(fits).unwrap();
        prop_assert_eq!(same_padding(size.into(), kernel.into(), stride), ((total / 2).into(), (total - total / 2).into()));
    }

    #[test]
    fn an_adaptive_bin_holds_the_cells_that_it_overlaps(size in 1i64..25, count in 1i64..25) {
        let g = Graph::new(None, 0);
        let bins = Bins::adaptive(&g, size.into(), count.into());
        for (bin, (start, end)) in (0..).zip(bins.known().unwrap()) {
            let overlapped: Vec<i64> = (0..size).filter(|cell| cell * count < (bin + 1) * size && (cell + 1) * count > bin * size).collect();
            prop_assert_eq!((start..end).collect::<Vec<_>>(), overlapped);
        }
        prop_assert!(size % count != 0 || bins.as_slide() == Some((size / count, size / count)));
    }

    #[test]
    fn an_output_size_moves_only_the_end(size in 1i64..9, kernel in 1i64..6, stride in 1i64..4, pad in 0i64..3, extra in 0i64..3) {
        let slide = slide(size, kernel, stride, pad, pad);
        let full = (0..size).map(|cell| cell * stride + kernel).max().unwrap();
        let by_size = Crop::new(&slide, 0, Some((full - 2 * pad + extra).into()));
        prop_assert_eq!(by_size, Crop::new(&slide, extra, None));
        prop_assert_eq!(by_size.symmetric(stride), (extra < stride).then_some((pad, extra)));
    }
}
