import random

import numpy as np
import pandas
import pytest

from minnn.data import load_csv, recipe, sheet

CLEAN = "size,count,kind\n1.5,2,cat\n-0.25,40,dog\n3,7,cat\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "_earlier", {})  # as in a process that has read no file yet

    def write_and_load(text, target=-1, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_csv(path, target, **options)

    return write_and_load


def values(table):
    return table.x.numpy().tolist(), table.y.numpy().tolist()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.split("\n", 1)[1],
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").split("\n", 1)[1],
        "sep=|\n" + CLEAN.replace(",", "|"),
        CLEAN.replace("\n", ",,\n") + ",,,,\n",
        CLEAN.replace("\n", "\n \n"),
        CLEAN.replace("1.5", '"1,5"').replace("-0.25", '"-0,25"'),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " "),
        CLEAN.replace("cat\n", "cat\n,,,,,,\n\n") + " ",
        CLEAN.replace(",dog", ', "dog"'),
        "  1.5    2  cat \n-0.25   40  dog\n\n    3    7  cat\n",
        '1.5     2\t"cat"\n-0.25  40\t"dog"\n3       7\t"cat"\n',
        CLEAN.replace("size", '"size,\nin ""cm"""'),
    ],
)
def test_a_table_is_the_same_however_it_was_saved(load, text):
    table = load(text)
    assert values(table) == ([[1.5, 2], [-0.25, 40], [3, 7]], [0, 1, 0])
    assert (table.x.dtype, table.y.dtype, table.classes) == (np.float32, np.int64, ["cat", "dog"])


def test_text_features_are_one_hot_and_numeric_targets_stand(load):
    table = load(CLEAN, "count")
    assert values(table) == ([[1.5, 1, 0], [-0.25, 0, 1], [3, 1, 0]], [2, 40, 7])
    assert table.features == ["size", "kind=cat", "kind=dog"]
    assert (table.categories, table.classes) == ({"kind": ["cat", "dog"]}, None)
    assert load(CLEAN, "size").y.numpy().tolist() == [1.5, -0.25, 3]
    assert load(CLEAN, "count", categorical="count").classes == ["2", "7", "40"]


@pytest.mark.parametrize("labels", [["Na", "None"], ["+", "-"], ["FALSE", "TRUE"]])
def test_labels_that_pandas_would_convert_stay_labels(load, labels):
    table = load("x,y\n" + "".join(f"1,{label}\n" for label in labels))
    assert (table.classes, table.y.numpy().tolist()) == (labels, list(range(len(labels))))


def test_an_integer_too_long_for_float32_needs_float64(load):
    text = "id,y\n5,16777217\n16777217,0\n"
    with pytest.raises(ValueError, match="'id' has a number on line 3 .*dtype='float64'"):
        load(text)
    assert values(load(text, dtype="float64")) == ([[5], [16777217]], [16777217, 0])


@pytest.mark.parametrize(
    "text",
    [
        "0,1,2\n5,3,1\n8,1,0\n",
        "450,500,700,kind\n5,3,1,cat\n8,1,1,cat\n",
        "about 5,3,1\n5,3,1\n8,1,0\n",
        "red,cat\nblue,dog\ngreen,eel\n",
    ],
)
def test_a_doubtful_first_row_is_never_guessed(load, text):
    with pytest.raises(ValueError, match="line 1 .* header=True or header=False"):
        load(text)
    assert len(load(text, header=True).x) == 2


def test_a_named_target_settles_the_doubt_but_never_eats_a_row(load):
    assert load("kind,450,500\n1,3,1\n0,1,1\n", "kind").features == ["450", "500"]
    with pytest.raises(ValueError, match="no column 'cat'.*position"):
        load("1.5,cat\n2,dog\n3,cat\n", "cat")
    assert len(load("NA,4,cat\n1,2,cat\n", missing="fill").x) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n", "header"),
        ("a\n1\n", "one column"),
        ("a,a,b\n1,2,3\n", "2 columns are named 'a'"),
        (CLEAN + "\n4,cat\n", "line 6 has 2 cells where most have 3"),
        (CLEAN.replace("1.5", "1,5"), "line 2 has 4 cells"),
        ("Pets\n\n" + CLEAN, "skip_lines=2"),
        (CLEAN.replace("dog", '"dog'), "line 3 has a quote"),
        (CLEAN.replace("40", "4\0"), "line 3 has a NUL"),
        (CLEAN.replace("40", "#DIV/0!"), "'count' has '#DIV/0!' on line 3"),
        (CLEAN.replace("40", "inf"), "'count' has 'inf' on line 3"),
        (CLEAN.replace("40", "1e60"), "line 3 that float32 cannot hold"),
        (CLEAN.replace("40", "9007199254740993"), "cannot hold exactly\n"),
        (CLEAN.replace("dog", ""), "(?s)'kind' has no value.*missing='drop'"),
        (CLEAN + "1,1,Cat\n", "'cat' on line 2 but 'Cat' on line 5.*categorical="),
        (CLEAN + "4.25,49,Total\n", "line 5 .*Total.* holds the totals"),
        ("a,b\n$5,0\n$6,1\n$5,1\n", r"'a' has '\$5' on line 2"),
        ('a,b\n"1,234",0\n"2,500",1\n', "'1,234' on line 2.*decimal=','"),
        ("a;b\n1.234;0\n2.500;1\n", "may be a decimal or a whole number"),
        (CLEAN.encode("utf-16"), "encoding="),
    ],
)
def test_a_fault_is_named_even_when_filling_is_allowed(load, text, message):
    with pytest.raises(ValueError, match=message):
        load(text, missing="fill")


def test_the_options_that_errors_name_work(load):
    assert values(load("Pets\n\n" + CLEAN, skip_lines=2)) == values(load(CLEAN))
    assert values(load("a;b\n1,234;0\n", decimal=",", dtype="float64")) == ([[1.234]], [0])
    assert load("x,y\n1,café\n".encode("cp1252"), encoding="cp1252").classes == ["café"]


def test_all_faulty_columns_are_reported_with_what_to_pass(load):
    ages, ports = ["10", "", "20", "NA", "30", "20"], ["S", "C", "", "S", "S", "C"]
    rows = [f'"Doe, {"ABCDEF"[i]}",{ages[i]},{ports[i]},{i % 2}\n' for i in range(6)]
    text = "name,age,port,lived\n" + "".join(rows)
    with pytest.raises(ValueError, match=r"(?s)free text.*'age'.*line 3.*drop=\['name'\].*'fill'"):
        load(text)
    filled = load(text, drop=["name"], missing="fill")
    assert filled.x.numpy()[:3].tolist() == [[10, 0, 1], [20, 1, 0], [20, 0, 0]]
    dropped = load(text, drop="name", missing="drop")
    assert values(dropped) == ([[10, 0, 1], [30, 0, 1], [20, 1, 0]], [0, 0, 1])
    assert dropped.dropped_lines == [3, 4, 5]


def test_a_long_table_keeps_every_row_in_order(load):
    numbers = np.random.default_rng(0).integers(0, 256, (2500, 4)).tolist()
    table = load("".join(",".join(map(str, row)) + "\n" for row in numbers), 0)
    assert values(table) == ([row[1:] for row in numbers], [row[0] for row in numbers])


@pytest.mark.parametrize("option", [{"header": 0}, {"missing": "mean"}, {"dtype": "int64"}])
def test_a_bad_option_is_refused(load, option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        load(CLEAN, **option)


@pytest.mark.parametrize("row", [0, 17, 38, 39])
@pytest.mark.parametrize("column", [0, 2])
@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("0.5", 0.5),
        ('"7"', 7),
        (" -3 ", -3),
        ("16777216", 16777216),
        ("16777217", "line {line} that float32 cannot hold exactly"),
        ("1e39", "line {line} that float32 cannot hold"),
        ("", "no value in 1 of its cells, first on line {line}"),
        ("inf", "'inf' on line {line}"),
        ("True", "'True' on line {line}"),
        ('"1,2"', "line {line}"),
    ],
)
def test_an_odd_cell_in_any_row_is_read_or_named(load, row, column, cell, expected):
    numbers = np.arange(120.0).reshape(40, 3)
    rows = [[str(int(number)) for number in line] for line in numbers]
    rows[row][column] = cell
    text = "\n".join(map(",".join, [["a", "b", "c"], *rows]))
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected.format(line=row + 2)):
            load(text, "b", decimal=".")
    else:
        numbers[row, column] = expected
        assert values(load(text, "b")) == (numbers[:, ::2].tolist(), numbers[:, 1].tolist())


def test_a_target_too_long_for_a_float_stays_whole(load):
    assert values(load(f"a,b\n1,{2**60 + 1}\n2,3\n")) == ([[1], [2]], [2**60 + 1, 3])


def test_a_file_that_has_lost_its_labels_is_not_trained_on_another_column(load):
    text = "1.5,2,0,\n-0.25,40,1,\n3,7,0,\n"
    with pytest.raises(ValueError, match="last column is empty.* target=2"):
        load(text, -1)
    assert values(load(text, 2)) == ([[1.5, 2], [-0.25, 40], [3, 7]], [0, 1, 0])


@pytest.mark.parametrize("separator", [",", ";", "\t", "|", " ", ":"])
@pytest.mark.parametrize("end", ["", "\n"])
def test_a_table_of_numbers_is_the_same_with_any_separator(load, separator, end):
    text = ("1.5,2,0\n-3,4e1,1\n5,6,0" + end).replace(",", separator)
    assert values(load(text, separator=separator)) == ([[1.5, 2], [-3, 40], [5, 6]], [0, 1, 0])


TRAIN = "size,coat,kind\n1,bald,cat\n2,long,dog\n,short,fox\n6,long,dog\n"
TEST = "size,coat,kind\n8,short,fox\n9,long,dog\n"


def test_like_gives_the_features_order_classes_and_means_of_the_other_table(load):
    train = load(TRAIN, missing="fill", dtype="float64")
    test = load("kind,id,coat,size\nfox,a,short,\ndog,b,?,9\n", "kind", "test.csv", like=train)
    assert values(test) == ([[3, 0, 0, 1], [9, 0, 0, 0]], [2, 1])
    assert (test.features, test.classes) == (train.features, ["cat", "dog", "fox"])
    assert test.x.dtype == np.float64


def test_like_fills_only_when_asked_and_never_drops_rows_unasked(load):
    train, text = load(TRAIN, missing="drop"), "size,coat\n,long\n"
    with pytest.raises(ValueError, match="'size' has no value.*line 2"):
        load(text, None, like=train)
    assert load(text, None, like=train, missing="fill").x.numpy().tolist() == [[3, 0, 1, 0]]


def test_like_keeps_the_kind_of_each_column(load):
    train = load("code,price\n007,1.5\n010,2\nNA,3\n", categorical="code")
    test = load("code,price\n010,4\n", like=train)
    assert (values(test), test.y.dtype) == (([[0, 1, 0]], [4]), np.float32)
    assert values(load("code,price\nNA,4\n", like=train)) == ([[0, 0, 1]], [4])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (TEST.replace("fox", "eel"), {}, "'kind' has 'eel' on line 2, which .* never had"),
        (TEST.replace("long", "curly"), {}, "'coat' has 'curly' on line 3"),
        ("size,coat,kind\nbig,long,dog\n", {}, "'size' has 'big' on line 2"),
        ("size,kind\n1,dog\n", {}, r"needs the columns \['coat'\]"),
        ("size,coat\n1,long\n", {}, "the target is 'coat'.*target=None"),
        ("1,2,long,dog\n", {}, "no header and 4 columns"),
        (TEST, {"categorical": "size"}, r"has numbers in \['size'\]"),
    ],
)
def test_what_like_cannot_follow_is_named(load, text, options, message):
    with pytest.raises(ValueError, match=message):
        load(text, like=load(TRAIN, missing="fill"), **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEST, "class 'dog' would be number 0, but is number 1 in .*table.csv"),
        (TEST + "1,long,cat\n", "feature 'coat=long' would be number 1"),
        ("coat,size,kind\nbald,1,cat\n", "feature 'coat=bald' would be number 0"),
    ],
)
def test_a_second_file_is_never_silently_numbered_differently(load, text, message):
    load(TRAIN, missing="fill")
    with pytest.raises(ValueError, match=message + ".*like=False"):
        load(text, name="test.csv")
    assert load(text, name="test.csv", like=False).y.numpy().min() == 0


def test_files_without_a_header_or_a_target_are_compared_too(load):
    load("1,cat\n2,dog\n3,fox\n")
    with pytest.raises(ValueError, match="class 'dog'"):
        load("2,dog\n3,fox\n", name="test.csv")
    load(TRAIN, missing="fill")
    with pytest.raises(ValueError, match="feature 'coat=long'"):
        load("size,coat\n1,long\n", None, "test.csv")


def test_files_that_agree_or_differ_in_their_columns_need_no_like(load):
    load(TRAIN, missing="fill")
    assert load(TRAIN, name="copy.csv", missing="fill").classes == ["cat", "dog", "fox"]
    assert load(TEST.replace("size", "age"), name="other.csv").classes == ["dog", "fox"]


def test_a_file_may_have_no_target(load):
    table = load("a,b\n1,2\n", None)
    assert (table.x.numpy().tolist(), table.y, table.classes) == ([[1, 2]], None, None)
    train = load("cat,1,2\ndog,3,5\ncat,4,4\n", 0)
    test = load("7,9\n", None, like=train)
    assert (test.x.numpy().tolist(), test.y, test.classes) == ([[7, 9]], None, ["cat", "dog"])


@pytest.mark.parametrize("marker", ["?", "NA", "N/A", "n/a", "#N/A", "NaN", "null", "-"])
def test_a_marker_is_missing_among_text_too(load, marker):
    text = f"pool,y\nNone,0\n{marker},1\nbig,0\n"
    with pytest.raises(ValueError, match="(?s)'pool' has no value.*line 3.*categorical="):
        load(text)
    assert values(load(text, missing="fill"))[0] == [[1, 0], [0, 0], [0, 1]]
    assert load(text, categorical="pool").categories["pool"] == sorted(["None", marker, "big"])


@pytest.mark.parametrize("options", [{}, {"drop": 0}])
@pytest.mark.parametrize(
    "text",
    [
        ",a,y\n0,5,1\n1,7,0\n2,5,1\n",
        ",a,y\n41,5,1\n3,7,0\n17,5,1\n",
        "Unnamed: 0,a,y\n0,5,1\n1,7,0\n2,5,1\n",
        '"","a","y"\n"1",5,1\n"2",7,0\n"3",5,1\n',
        '"a" "y"\n"1" 5 1\n"2" 7 0\n"3" 5 1\n',
    ],
)
def test_the_row_numbers_of_pandas_and_r_are_left_out(load, text, options):
    table = load(text, **options)
    assert (table.features, values(table)) == (["a"], ([[5], [7], [5]], [1, 0, 1]))


def test_other_first_columns_stay(load):
    assert load(",a,y\n2,5,1\n2,7,0\n").features == ["column 0", "a"]
    assert load("0,5,1\n1,7,0\n2,5,1\n").features == ["column 0", "column 1"]


@pytest.mark.parametrize("form", ["{}kg", "{} years", "{}.5km/h", "EUR {}", "R${}", "{}°C", "{}%"])
def test_numbers_with_units_are_no_categories(load, form):
    with pytest.raises(ValueError, match="'a' has .* on line 2, which is not a plain number"):
        load(f"a,y\n{form.format(12)},0\n{form.format(15)},1\n{form.format(12)},1\n")


@pytest.mark.parametrize("labels", [["1st", "2nd"], ["<=50K", ">60K"], ["3A", "3B"], ["A1", "A2"]])
def test_labels_may_have_digits(load, labels):
    assert load("a,y\n1,{}\n2,{}\n".format(*labels)).classes == labels


@pytest.mark.parametrize("cell", ["1.250", "1,250"])
def test_a_doubtful_mark_is_refused_however_late_it_comes(load, cell):
    text = "a;y\n" + "950;0\n" * 40 + f"{cell};1\n"
    with pytest.raises(ValueError, match=f"'{cell}' on line 42 may be a decimal"):
        load(text)
    assert values(load(text + f"2{cell[1]}5;1\n"))[0][-2:] == [[1.25], [2.5]]


FIVE = "who,a,b,y\nAl,1,5,x\nBo,2,6,z\nAl,1,7,x\nBo,2,7,z\nAl,3,8,x\n"


@pytest.mark.parametrize("drop", [[], ["who"], ["b"]])
@pytest.mark.parametrize("start", ["Summe", "合計", ""])
def test_a_row_of_sums_is_refused_in_any_language(load, start, drop):
    with pytest.raises(ValueError, match="line 7 .* holds the totals"):
        load(FIVE + f"{start},9,33,\n\n", drop=drop, missing="drop")


@pytest.mark.parametrize("row", ["Al,9,33,x", "Cy,9,32,x"])
def test_a_last_row_that_only_resembles_sums_is_a_sample(load, row):
    assert len(load(FIVE + row).x) == 6


def test_rare_values_that_recur_in_the_last_row_are_no_sums(load):
    assert len(load("who,a,b,y\nAl,1,1,0\n" + "Bo,0,0,1\n" * 5 + "Cy,1,1,0\n").x) == 7


def test_an_empty_row_does_not_make_pandas_read_twice_or_read_text(load, monkeypatch):
    read_csv, calls = pandas.read_csv, []
    monkeypatch.setattr(pandas, "read_csv", lambda *a, **k: calls.append(k) or read_csv(*a, **k))
    table = load("a,b\n" + "1,2\n" * 50 + ",\n\n" + "3,4\n" * 50)
    assert values(table) == ([[1]] * 50 + [[3]] * 50, [2] * 50 + [4] * 50)
    assert [call["dtype"] for call in calls] == [{0: np.float32, 1: np.float32}]


@pytest.mark.parametrize("block", [1, 12, 1000])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_are_counted_past_empty_rows_and_quoted_line_breaks(load, monkeypatch, end, block):
    monkeypatch.setattr(sheet, "BLOCK", block)
    text = 'a,note,y\n1,"two\n\nlines",0\n\n,,\n' + "2,x,1\n" * 40 + ",x,0\n"
    assert load(text.replace("\n", end), drop="note", missing="drop").dropped_lines == [47]
    with pytest.raises(ValueError, match="line 48 has 2 cells"):
        load((text + "3,x\n").replace("\n", end), missing="fill")


def test_files_shaped_like_uci_adult(load):
    rows = "39, Private, HS-grad, <=50K\n50, ?, HS-grad, >50K\n38, State-gov, HS-grad, <=50K\n"
    train = load(rows + "53, Private, 11th, >50K\n\n", missing="fill")
    assert train.categories["column 1"] == ["Private", "State-gov"]
    test = "|1x3 Cross validator\n" + rows.replace("K\n", "K.\n")
    with pytest.raises(ValueError, match="skip_lines=1"):
        load(test, like=train)
    with pytest.raises(ValueError, match=r"'<=50K\.' on line 2.*it has '<=50K', '>50K'; spell"):
        load(test, like=train, skip_lines=1)
    mended = load(test.replace("K.", "K"), like=train, skip_lines=1)
    assert values(mended) == (values(train)[0][:3], [0, 1, 0])


def test_a_file_shaped_like_the_palmer_penguins(load):
    text = '"","species","bill","sex"\n"1","Adelie",39,"male"\n"2","Adelie",NA,NA\n'
    table = load(text + '"3","Gentoo",47,"female"\n', "species", missing="fill")
    assert table.features == ["bill", "sex=female", "sex=male"]
    assert values(table) == ([[39, 0, 1], [43, 0, 0], [47, 1, 0]], [0, 0, 1])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,2", "has 2 cells"),
        ("1,2,3,4", "has 4 cells"),
        ('"1,2",3', "has 2 cells"),
        ("1,\0,3", "has a NUL"),
    ],
)
def test_a_bad_row_is_named_far_below_the_first_rows(load, row, message):
    good = "1,2,3\n" * 100
    with pytest.raises(ValueError, match=f"line 101 {message}"):
        load(f"{good}{row}\n{good}", missing="fill")


def test_a_table_of_many_blocks_keeps_its_rows(load):
    rows = [f"{n},{'xy'[n % 2]},{n % 7}\r\n" for n in range(30_000)]
    rows.insert(20_000, "\r\n,,\r\n")
    table, n = load("\ufeffn,text,y\r\n" + "".join(rows)), np.arange(30_000)
    np.testing.assert_array_equal(table.x.numpy(), np.column_stack([n, 1 - n % 2, n % 2]))
    np.testing.assert_array_equal(table.y.numpy(), n % 7)


@pytest.mark.parametrize("seed", range(4))
def test_random_ways_of_saving_a_table_all_give_its_values(load, seed):
    choose = random.Random(seed).choice
    for _ in range(40):
        separator, end = choose([",", ", ", ";", "\t", "   "]), choose(["\n", "\r\n", "\r"])
        quote, encoding = choose(["", '"']), choose(["utf-8", "utf-8-sig", "utf-16"])
        rows = [(choose([-1.5, 2, 0.25]), n % 2, n % 3) for n in range(choose([6, 50]))]
        cells = [[a, f"{quote}{'eé'[b]}{quote}", c] for a, b, c in rows]
        lines = [separator.join(map(str, row)) for row in choose([[], ["aby"]]) + cells]
        for _ in range(choose([0, 1, 4])):
            empty = choose(["", "  ", "\t", separator * 2, separator * 5])
            lines.insert(choose([0, 1, len(lines) // 2, len(lines)]), empty)
        title = choose([[], ["Pets"], ['"Pets', ""], ['5" pets, 2024']])
        text = end.join(title + lines) + choose(["", end])
        table = load(text.encode(encoding), encoding=encoding, skip_lines=len(title))
        assert values(table) == ([[a, 1 - b, b] for a, b, _ in rows], [c for *_, c in rows]), text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("title", [[], ['"Pets'], ["Pets", ""]])
@pytest.mark.parametrize("header", [[], ['"a","y"'], ['"a\nb",y'], [""]])
def test_a_table_of_numbers_begins_at_its_first_row(load, encoding, title, header):
    text = "\r\n".join([*title, *header, "1.5,2", "3,4"])
    table = load(text.encode(encoding), encoding=encoding, skip_lines=len(title))
    assert values(table) == ([[1.5], [3]], [2, 4])
