//! Detection of the dialect, layout and number format of text files.

use sampcorr_io::read_pmf;

use super::*;

fn read_first_group(content: impl AsRef<[u8]>, roles: &str) -> Result<GroupHistogram, Error> {
    Ok(count_columns(&open_table(content)?, roles)?.columns.remove(0).groups.remove(0))
}

fn read_error_message(content: impl AsRef<[u8]>, roles: &str) -> String {
    let error = read_first_group(content, roles).unwrap_err();
    let cause = std::error::Error::source(&error).map_or(String::new(), ToString::to_string);
    let hint = if let Error::Table(error) = &error { error.hint() } else { None };
    format!("{error}: {cause} {hint:?}")
}

#[test]
fn all_dialects_give_same_values() {
    for text in [
        "id,x\n1,-1.5\n2,70\n3,1200.25\n",
        "id,x\r\n1,-1.5\r\n2,70\r\n3,1200.25",
        "id,x\r1,-1.5\r2,70\r3,1200.25\r",
        "\u{FEFF}\"x\",\"id\"\n\"-1.5\",\"1\"\n\"70\",\"2\"\n\"1200.25\",\"3\"\n",
        "id\tX \n1\t-1.5\n2\t70\n3\t1200.25\n",
        "id|x\n1|-1.5\n2|70\n3|1200.25\n",
        "id x\n1 -1.5\n2 70\n3 1200.25\n",
        "id, x\n1, -1.5 \n2,   70\n3, \"1200.25\"\n",
        "id;x\n1;-1,5\n2;70\n3;1200,25\n",
        "name, in full;x\nBo, B;-1,5\nCy, D;70\nDi, E;1.200,25\n",
        "id;x\n1;\u{2212}1,5\n2;70\n3;1\u{A0}200,25\n",
        "id,x\n1,\"-1,5\"\n2,70\n3,\"1200,25\"\n",
        "id,x\n1,(1.5)\n2,+7e1\n3,\"1,200.25\"\n",
        "id,x\n1,1.5-\n2,070.\n3,1'200.25\n",
        "sep=;\r\nid;x\r\n1;-1.5\r\n2;70\r\n3;1200.25\r\n",
        "TableHistograms, final,,\n,,,\nid,x,a,b\n1,-1.5,u,v\n\n2,70,u,v\n \n3,1200.25,u,v\n,,,\n",
        "# made 2024\nYear,2024\nid,x,a\n1,-1.5,u\n2,70,u\n3,1200.25,u\n",
        "Who,,What\nid,a,x\n1,u,-1.5\n2,u,70\n3,u,1200.25\n",
        "id,x\n1,-1.5\n2,70\n3,1200.25\nTotal,1268.75\n",
        "```csv\nid,x\n1,-1.5\n2,70\n3,1200.25\n```\n",
        "id,x\n1,-1.5,\n2,70,\n3,1200.25,\n",
        ",x\n0,-1.5\n1,70\n2,1200.25\n",
        "x,2019,2020\n-1.5,1,5\n70,2,4\n1200.25,3,3\n",
        "x,note\n-1.5,5\" pipe\n70,5\" pipe\n1200.25,\"a\n9,b\"\n",
        "x,tags\n-1.5,10|20|30|40\n70,10|20|30|40\n1200.25,10|20|30|40\n",
        "x\n-1,5\n70\n1200,25\n",
        "x\n-1.5\n70\n1,200.25\n",
        "id,x,w\n,cm,kg\n1,-1.5,7\n2,70,8\n3,1200.25,9\n",
        "id,x,w\n,-,-\n1,-1.5,7\n2,70,8\n3,1200.25,9\n",
        "id,x\nYour number,How tall are you?\n{id},{x}\n1,-1.5\n2,70\n3,1200.25\n",
        "name,x\n,m2\nAnn,-1.5\nBo,70\nCy,1200.25\n",
        "id,x\n1,-$1.50\n2,$70\n3,\"$1,200.25\"\n",
        "id;x\n1;-1,50 €\n2;70\n3;1.200,25\u{A0}€\n",
        "x\nCHF -1.5\nCHF 70\nCHF 1'200.25\n",
        "time,x,w\nUTC,mg/dL,°C\na,-1.5,7\nb,70,8\nc,1200.25,9\n",
        "x\n(cm)\n-1.5\n70\n1200.25\n",
        "x\n－１．５\n７0\n1200.25\n",
        "My survey\n\"\"\nx\n-1.5\n70\n1200.25\n",
    ] {
        let group = read_first_group(text, "x").unwrap_or_else(|error| panic!("{text:?}: {error}"));
        let expected = (vec![(-1.5, 1), (70.0, 1), (1200.25, 1)], 0, 0);
        assert_eq!((list_counts(&group), group.missing, group.unreadable), expected, "{text:?}");
    }
}

#[test]
fn first_data_row_is_not_header() {
    for (text, column, is_list) in [
        ("5\n6\n", "1", true),
        ("NA\n5\n6\n", "1", true),
        ("# heights\n5\n6\n", "1", true),
        ("Ann,5\nBo,6\n", "2", false),
        ("1,5\n2,6\n", "2", false),
        ("0.5 5\n0.25 6\n", "2", false),
    ] {
        assert_eq!(
            list_counts(&read_first_group(text, column).unwrap()),
            [(5.0, 1), (6.0, 1)],
            "{text:?}"
        );
        let table = open_table(text).unwrap();
        assert_eq!((table.has_header(), table.column_names().len() == 1), (false, is_list));
    }
    assert_eq!(
        find_column(&open_table("country,2019,2020\nA,5,9\nB,6,3\n").unwrap(), "2020").unwrap(),
        2
    );
}

#[test]
fn first_row_without_numbers_is_not_always_units() {
    for (text, missing, unreadable) in [
        ("name,x\nAnn,refused\nBo,5\nCy,6\n", 0, 1),
        ("name,x,w\nAnn,refused,refused\nBo,5,1\nCy,6,2\n", 0, 1),
        ("name,x,w\nAnn,verweigert,k.A.\nBo,5,1\nCy,6,2\n", 0, 1),
        ("name,x\nAnn,(D)\nBo,5\nCy,6\n", 0, 1),
        ("name,x,w\nAnn,-,-\nBo,5,1\nCy,6,2\n", 1, 0),
        ("x,w\nhigh,low\n5,1\n6,2\n", 0, 1),
        (",x,w\nAnn,refused,unknown\nBo,5,1\nCy,6,2\n", 0, 1),
        ("x\nrefused\n5\n6\n", 0, 1),
        ("x,y\n>100,5'7\n5,1\n6,2\n", 0, 0),
        ("x,y\nNA,NA\n5,1\n6,2\n", 1, 0),
        ("x,y\n-,-\n-,1\n5,1\n6,2\n", 2, 0),
    ] {
        let group = read_first_group(text, "x").unwrap();
        assert_eq!((group.missing, group.unreadable), (missing, unreadable), "{text:?}");
    }
}

#[test]
fn hints_resolve_ambiguous_files() {
    let values = |text: &str, hints| {
        let table = Table::open(create_file(text).path(), &hints).unwrap();
        list_counts(&count_columns(&table, "1").unwrap().columns[0].groups[0])
    };
    let decimal = |mark| Hints { decimal: Some(mark), ..Hints::default() };
    let thousands = "x,y\n950,a\n\"1,234\",b\n";
    assert!(read_error_message(thousands, "x").contains("line 3: 1,234 in column \"x\""));
    assert_eq!(values(thousands, decimal(b'.')), [(950.0, 1), (1234.0, 1)]);
    assert_eq!(values(thousands, decimal(b',')), [(1.234, 1), (950.0, 1)]);
    assert!(read_error_message("x;y\n950;a\n1.234;b\n", "x").contains("SetDecimalMark"));

    assert!(read_error_message("1,68\n1,75\n", "1").contains("line 1: \"1,68\" may be one number"));
    assert_eq!(values("1,68\n1,75\n", decimal(b',')), [(1.68, 1), (1.75, 1)]);
    assert_eq!(
        values("1,68\n1,75\n", Hints { delimiter: Some(b','), ..Hints::default() }),
        [(1.0, 2)]
    );
    assert_eq!(values("7\n8\n", Hints { header: Some(true), ..Hints::default() }), [(8.0, 1)]);
}

#[test]
fn point_that_may_separate_thousands_is_an_error_with_any_delimiter() {
    for delimiter in [",", ";", "\t", "|", " "] {
        let text = "y,x\na,2.991\nb,950\nc,1.495\n".replace(',', delimiter);
        let message = read_error_message(&text, "x");
        assert!(
            message.contains("line 2: 2.991") && message.contains("SetDecimalMark"),
            "{message}"
        );
        let unambiguous = read_first_group(format!("{text}d{delimiter}1.000.000\n"), "x").unwrap();
        assert_eq!(list_counts(&unambiguous), [(950.0, 1), (1495.0, 1), (2991.0, 1), (1e6, 1)]);
    }
    assert!(read_error_message("x\n950 €\n2.991 €\n", "x").contains("line 3: 2.991 €"));
    let sorted = format!("x\n{}950\n", "2.991\n".repeat(100_000));
    assert!(read_error_message(sorted, "x").contains("line 2: 2.991"));
    let with_sentinel = read_first_group("x,y\n2.991,a\n999,b\n0,c\n", "x").unwrap();
    assert_eq!(list_counts(&with_sentinel), [(0.0, 1), (2.991, 1), (999.0, 1)]);
}

#[test]
fn space_is_a_delimiter_or_thousands_separator_only_on_evidence() {
    let count_columns = |text: &str| open_table(text).unwrap().column_names().len();
    let numbered: String = (1..20).map(|row| format!("{row} {}\n", 150 + row)).collect();
    assert_eq!(count_columns(&numbered), 2);
    assert_eq!(count_columns("id x\n4 159\n2 182\n"), 2);
    assert_eq!(count_columns("4 95\n2 182\n7 166\n1 170\n"), 2);
    assert_eq!(
        list_counts(&read_first_group("1 050\n2 182\n", "1").unwrap()),
        [(1050.0, 1), (2182.0, 1)]
    );
    assert_eq!(
        read_first_group("x\n950\n1 159\n2 182\n3 100\n", "x").unwrap().tally.row_count(),
        4
    );
    for text in ["4 159\n2 182\n", "Monthly rent\n1 050\n2 182\n"] {
        let message = read_error_message(text, "1");
        assert!(
            message.contains("may be one number") && message.contains("Disambiguate"),
            "{text}"
        );
    }
}

#[test]
fn amounts_in_a_second_currency_are_unreadable() {
    let group = read_first_group("x\n$5\n$6\n7\n€8\nUSD9\n", "x").unwrap();
    assert_eq!((list_counts(&group), group.unreadable), (vec![(5.0, 1), (6.0, 1), (7.0, 1)], 2));
}

#[test]
fn first_row_with_missing_values_is_not_a_title() {
    let group = read_first_group("Ann,\nBo,5\nCy,6\n", "2").unwrap();
    assert_eq!((group.tally.row_count(), group.missing), (2, 1));
}

#[test]
fn marks_and_values_after_head_are_detected() {
    let text = "x;late;y\n".to_owned() + &"3;;a\n".repeat(100_000) + "2,5;7;a\n";
    assert_eq!(list_counts(&read_first_group(&text, "x").unwrap()), [(2.5, 1), (3.0, 100_000)]);
    assert_eq!(open_table(&text).unwrap().find_numeric_columns(), [0, 1]);
    assert!(read_error_message(text.replace("2,5", "2,500"), "x").contains("line 100002: 2,500"));
    let lone = text.replace("2,5", "2.500") + &"3;;a\n".repeat(100_000);
    assert!(read_error_message(lone, "x").contains("line 100002: 2.500"));
}

#[test]
fn missing_and_unreadable_cells_are_distinguished() {
    let text = "x,y\n1.5,\"a\nb\"\n,a\nNA,a\nn/a,a\n NaN ,a\n\"5'7\"\"\",a\ninf,a\n\"5,3\",a\n\"708,661\",a\n2.5\n";
    let group = read_first_group(text, "x").unwrap();
    assert_eq!((group.tally.row_count(), group.missing, group.unreadable), (2, 4, 4));
    let examples: Vec<_> = group.examples.iter().map(|cell| (cell.line, &*cell.text)).collect();
    assert_eq!(examples, [(8, "5'7\""), (9, "inf"), (10, "5,3"), (11, "708,661")]);
}

#[test]
fn columns_are_found_by_name_then_by_position() {
    let table = open_table("name,Age,age, Height ,2,w,w\nAnn,1,9,3,7,5,6\n").unwrap();
    let found = ["age", "Age", "height", "2", "3"].map(|name| find_column(&table, name).unwrap());
    assert_eq!(found, [2, 1, 3, 4, 2]);
    let message = |name| find_column(&table, name).unwrap_err().to_string();
    assert!(message("w").ends_with("2 columns named \"w\"; choose one by its position: 6 and 7"));
    assert!(message("hieght").ends_with("its numeric columns are Age, age, Height, 2, w and w"));
    assert!(message("0").contains("has no column \"0\""));

    let latin = open_table(b"Gr\xF6\xDFe;Stra\xDFe\n1;M\xFCnchener Stra\xDFe\n").unwrap();
    assert_eq!(latin.column_names(), ["Größe", "Straße"]);
}

#[test]
fn groups_are_sorted_and_counts_are_summed() {
    let text =
        "g,x,n\nb,1,2\n10,0,3\n\"b\",1,2\n 9,5,0\nb,NA,7\nsome long label here,1,6000000000\n";
    let groups = count_columns(&open_table(text).unwrap(), "x by:g counts:n")
        .unwrap()
        .columns
        .remove(0)
        .groups;
    let seen: Vec<_> =
        groups.iter().map(|g| (g.label.as_deref().unwrap(), list_counts(g), g.missing)).collect();
    let expected = [
        ("9", vec![(5.0, 0)], 0),
        ("10", vec![(0.0, 3)], 0),
        ("b", vec![(1.0, 4)], 7),
        ("some long label here", vec![(1.0, 6_000_000_000)], 0),
    ];
    assert_eq!(seen, expected);
    assert_eq!(
        list_counts(&read_first_group("x,n\n1,\"1,234\"\n", "x counts:n").unwrap()),
        [(1.0, 1234)]
    );
}

#[test]
fn invalid_input_error_names_line_and_cause() {
    let truncated = &encode_utf16("\u{FEFF}x\n1\n2", u16::to_le_bytes)[..11];
    for (content, roles, expected) in [
        (&b"x,y\n1,a\n2,\"b\n3,c\n"[..], "x", "line 3: a quote opens here and is never closed"),
        (b"\"x,y\n1,a\n", "x", "line 1: a quote opens here"),
        (b"x,y\r\n1,a\r\n\r\n2,b,c\r\n3,d\r\n4,e\r\n", "x", "line 4: the row has 3 cells"),
        (b"x,n\n1,2\n2,-3\n", "x counts:n", "line 3: the count \"-3\""),
        (b"x,n\n1,2.5\n", "x counts:n", "line 2: the count \"2.5\""),
        (b"x,n\n1,9e15\n2,9e15\n", "x counts:n", "add up to more than 2^53"),
        (b"\n \n", "x", "is empty"),
        (b"\xfd7zXZ\0", "x", "xz -dc"),
        (b"\x1f\x8b\x08\0", "x", "the gzip archive is truncated"),
        (b"x\0\0\0\n\0\0\0", "x", "is binary"),
        (truncated, "x", "UTF-16 is damaged or truncated at line 3"),
    ] {
        let message = read_error_message(content, roles);
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn pmf_is_summed_sorted_and_normalized() {
    let read = |text| read_pmf(create_file(text).path()).map_err(|error| error.to_string());
    for text in [
        "v,p\n2,.333\n1,.333\n2,.666\n",
        "1,1\n2,3\n",
        "v;p\n1;25%\n2;0,75\n",
        "Probability,face\n0.25,1\n0.75,2\n",
        "count,value\n1,1\n3,2\n",
        "n,p\n1,0.25\n2,0.75\n",
        ",v,p\n0,1,0.25\n1,2,0.75\n",
        "v,p\n-,-\n1,0.25\n2,0.75\nTotal,1\n",
        "v,p\n1,1/4\n2,3/4\n",
    ] {
        assert_eq!(read(text), Ok(vec![(1.0, 0.25), (2.0, 0.75)]), "{text:?}");
    }
    for (text, expected) in [
        ("v,p\n1,0.5\n2,NaN\n", "line 3: the probability of 2 is \"NaN\""),
        ("v,p\n1,-0.5\n2,1\n", "line 2: the probability of 1 is \"-0.5\""),
        ("1,NaN\n2,0.5\n", "line 1: the probability of 1"),
        ("v,p\n1,0.5\n2,0.2\nx,0.3\n", "line 4: the value \"x\""),
        ("v,p\n1,0\n", "positive"),
        ("0.5\n0.5\n", "two columns"),
    ] {
        assert!(read(text).is_err_and(|message| message.contains(expected)), "{:?}", read(text));
    }
}
