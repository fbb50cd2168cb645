use super::*;

const INT4: Format = Format { bits: Bits::Four, block_size: 32, has_zero_points: true };

fn packed(elements: &[f32], rows: usize, is_column_major: bool, format: Format) -> Packed {
    let bytes = Vec::from_iter(elements.iter().flat_map(|element| element.to_le_bytes()));
    quantize(Matrix { bytes: &bytes, rows, columns: elements.len() / rows, is_column_major }, format)
}

fn restored(row: &[f32]) -> Vec<f32> {
    let Packed { values, scales, zero_points } = packed(row, 1, false, INT4);
    let half = |bytes: &[u8], at: usize| f32::from(bytes[at / 2] >> (at % 2 * 4) & 15);
    let scale = |block: usize| f32::from_le_bytes(scales.as_chunks().0[block]);
    Vec::from_iter((0..row.len()).map(|at| (half(&values, at) - half(&zero_points, at / 32)) * scale(at / 32)))
}

fn bell_shaped(count: u16) -> Vec<f32> {
    Vec::from_iter((0..count).map(f32::from).map(|at| (at * 1.7).sin() + (at * at).cos() + (at * 0.31).sin()))
}

fn error(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum()
}

#[test]
fn the_search_beats_the_grid_from_least_to_most() {
    let row = bell_shaped(2048);
    let on_plain_grid = |block: &[f32]| {
        let lowest = block.iter().copied().fold(0.0, f32::min);
        let scale = (block.iter().copied().fold(0.0, f32::max) - lowest) / 15.0;
        Vec::from_iter(block.iter().map(|element| (element / scale).round() * scale))
    };
    let plain = Vec::from_iter(row.chunks(32).flat_map(on_plain_grid));
    assert!(error(&row, &restored(&row)) < 0.9 * error(&row, &plain));
}

#[test]
fn zeros_stay_zeros_and_the_magnitude_does_not_matter() {
    assert_eq!(restored(&[0.0; 40]), [0.0; 40]);
    let row = bell_shaped(70);
    for factor in [2f32.powi(-100), 2f32.powi(100)] {
        let scaled = Vec::from_iter(row.iter().map(|element| element * factor));
        assert_eq!(Vec::from_iter(restored(&scaled).iter().map(|element| element / factor)), restored(&row));
    }
}

#[test]
fn both_orders_give_the_same_bytes() {
    let by_rows = bell_shaped(3 * 70);
    let by_columns = Vec::from_iter((0..by_rows.len()).map(|at| by_rows[at % 3 * 70 + at / 3]));
    let expected = packed(&by_rows, 3, false, INT4);
    let found = packed(&by_columns, 3, true, INT4);
    assert_eq!(found.zero_points.len(), 3 * 2);
    assert_eq!(found.values, expected.values);
    assert_eq!(found.scales, expected.scales);
}

fn restored_from_8_bits(elements: &[f32], rows: usize) -> Vec<f32> {
    let Packed { values, scales, .. } =
        packed(elements, rows, false, Format { bits: Bits::Eight, block_size: 32, has_zero_points: false });
    let scale = |block: usize| f32::from_le_bytes(scales.as_chunks().0[block]);
    Vec::from_iter(values.iter().enumerate().map(|(at, &value)| (f32::from(value) - 128.0) * scale(at / 32)))
}

#[test]
fn the_search_in_8_bits_beats_the_grid_to_the_largest() {
    let row = bell_shaped(2048);
    let on_plain_grid = |block: &[f32]| {
        let scale = block.iter().map(|element| element.abs()).fold(0.0, f32::max) / 127.0;
        Vec::from_iter(block.iter().map(|element| (element / scale).round() * scale))
    };
    let plain = Vec::from_iter(row.chunks(32).flat_map(on_plain_grid));
    assert!(error(&row, &restored_from_8_bits(&row, 1)) < 0.85 * error(&row, &plain));
}

#[test]
fn the_extremes_of_float32_stay_finite() {
    for extreme in [0.0, f32::MIN, f32::MAX, 1e-44] {
        let mut row = [0.0; 32];
        row[3] = extreme;
        for found in [restored(&row), restored_from_8_bits(&row, 1)] {
            assert!((found[3] - extreme).abs() <= extreme.abs() / 64.0 + f32::MIN_POSITIVE, "{extreme}: {found:?}");
            assert_eq!(found[4], 0.0);
        }
    }
}

#[test]
fn a_column_of_large_weights_gets_the_smallest_errors() {
    let mut matrix = bell_shaped(256 * 32);
    matrix.iter_mut().step_by(32).for_each(|element| *element *= 6.0);
    let found = restored_from_8_bits(&matrix, 256);
    let of_column = |at: usize| {
        let column = |elements: &[f32]| Vec::from_iter(elements[at..].iter().step_by(32).copied());
        error(&column(&matrix), &column(&found))
    };
    assert!(of_column(0) < 0.2 * of_column(1));
}

#[test]
fn without_a_zero_point_the_scale_takes_the_sign_that_reaches_farther() {
    let row = Vec::from_iter((0..32u8).map(|at| f32::from(at % 16) - 7.0));
    let Packed { values, scales, zero_points } = packed(&row, 1, false, Format { has_zero_points: false, ..INT4 });
    assert!((f32::from_le_bytes(scales.as_chunks().0[0]) + 1.0).abs() < 1e-6);
    assert_eq!(values[..2], [0xef, 0xcd]);
    assert!(zero_points.is_empty());
}
