//! Text that is aligned with spaces, and the files of R's `write.table`.

use rand::prelude::*;

use super::*;

fn append_copy(text: &str, source: usize, edits: &[(usize, f64)]) -> String {
    rewrite_text(text, (source, ColumnKind::AppendedCopy { suffix: "_new".into() }), edits)
}

#[test]
fn replaced_cells_keep_their_alignment() {
    let right = "  id     x  y\n   1    78  5\n   2   999  6\n  10     7  7  \n  11    55  8\n";
    assert_eq!(open_text(right).column_names(), ["id", "x", "y"]);
    assert_eq!(
        replace_cells(right, 1, &[(0, f64::NAN), (1, 6.0), (2, 1200.0)]),
        "  id     x  y\n   1    NA  5\n   2     6  6\n  10  1200  7  \n  11    55  8\n"
    );
    let left = "name      x    y\r\n\"Ann Lee\" 78   5\r\nBob       999  6\r\nCy        7    7\r\n";
    assert_eq!(replace_cells(left, 1, &[(1, 6.0)]), left.replace("999", "6  "));
}

#[test]
fn cells_match_splitting_at_whitespace() {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let mut generate_line = |_| {
        let mut pad = |min_len| " ".repeat(rng.random_range(min_len..4));
        let padding = [pad(0), pad(1), pad(1), pad(0)];
        let value = rng.random_range(-999..999);
        format!("{}a{}{value}{}\"b  c\"{}\n", padding[0], padding[1], padding[2], padding[3])
    };
    let text = format!("g  x  note\n{}", String::from_iter((0..50_000).map(&mut generate_line)));
    let get_column = |text: &str, index| {
        Vec::from_iter(
            text.lines().skip(1).map(|line| line.split_whitespace().nth(index)?.parse().ok()),
        )
    };
    assert_eq!(read_values(&*open_text(&text), 1), get_column(&text, 1));
    let mut expected = get_column(&text, 1);
    expected[40_000] = Some(12_345.0);
    assert_eq!(get_column(&append_copy(&text, 1, &[(40_000, 12_345.0)]), 4), expected);
}

#[test]
fn absent_cell_of_aligned_text_is_an_error() {
    let text = format!("  a    b    c\n  1         3\n{}", "  1    2    3\n".repeat(50));
    let message = read_cells(&*open_text(text), 1).unwrap_err().to_string();
    assert!(message.contains("line 2: the row has 2 cells, but the table has 3"), "{message}");
}

#[test]
fn empty_cell_between_single_spaces_is_missing() {
    let text = format!("a b c\n1  3\n{}", "1 2 3\n".repeat(50));
    assert_eq!(read_values(&*open_text(text), 2), [Some(3.0); 51]);
}

#[test]
fn padded_list_is_one_column() {
    assert_eq!(open_text("   78\n  999\n    7\n").column_names(), ["1"]);
}

#[test]
fn short_header_means_row_names() {
    for text in [
        "\"id\" \"x\"\n\"3\" 1000 78\n\"7\" 1001 42\n\"9\" 1002 55\n",
        "\"id\" \"x\"\n\"3\" \"Lee, A\" 78\n\"7\" \"Ng, B\" 42\n\"9\" \"Wu, C\" 55\n",
        "\"id\" \"x\"\n\"3\" 0,5 78\n\"7\" 1,5 42\n\"9\" 2,5 55\n",
        "\"id\",\"x\"\n\"3\",1000,78\n\"7\",1001,42\n\"9\",1002,55\n",
        "id\tx\ngene_a\t1000\t78\ngene_b\t1001\t42\ngene_c\t1002\t55\n",
        "id x\n1 1000 78\n2 1001 42\n3 1002 55\n",
        "       id   x\nAnn  1000  78\nBob  1001  42\nCy   1002  55\n",
    ] {
        let table = open_text(text);
        assert_eq!(table.column_names(), ["1", "id", "x"], "{text}");
        assert_eq!(read_values(&*table, 2), [78.0, 42.0, 55.0].map(Some), "{text}");
        assert!(!table.find_numeric_columns().contains(&0));
    }
    let text = "\"x\"\n\"1\" 78\n\"2\" 999\n\"3\" 55\n";
    let expected = "\"x\" \"x_new\"\n\"1\" 78 78\n\"2\" 999 NA\n\"3\" 55 60\n";
    assert_eq!(append_copy(text, 1, &[(1, f64::NAN), (2, 60.0)]), expected);
}

#[test]
fn other_long_rows_are_not_row_names() {
    assert!(read_cells(&*open_text("id,x\n1,1,5\n2,2,5\n3,3,5\n"), 1).is_err());
    for (text, expected) in [
        ("id\tx\n1\t5\t\n2\t6\t\n3\t7\t\n", &["id", "x"][..]),
        ("\"Survey\"\n\"id\" \"x\"\n\"1\" 5\n\"2\" 6\n\"3\" 9\n", &["id", "x"]),
        ("weight\n78 kg\n80 kg\n65 kg\n", &["weight"]),
    ] {
        assert_eq!(open_text(text).column_names(), expected, "{text}");
    }
}
