from datetime import datetime

import numpy as np
import pytest
from openpyxl import Workbook

from uavpipe.count.harvest import read_harvest, with_ids_of
from uavpipe.errors import InputError

IDS = ["007", "R01-T02", "油茶-3", "=1+1"]
CLEAN = [("007", 1234, 8.066), ("R01-T02", 433, 9.5), ("油茶-3", 0, 0), ("=1+1", 12, 0.25)]


def rows(path, **options):
    harvest = with_ids_of(read_harvest(path, **options), IDS)
    return [(row.tree_id, row.fruit, pytest.approx(row.kg)) for row in harvest.itertuples()]


def saved(tmp_path, text, encoding="utf-8"):
    (tmp_path / "harvest.csv").write_bytes(text.encode(encoding))
    return tmp_path / "harvest.csv"


def workbook(tmp_path, **sheets):
    book = Workbook()
    for name, cells in sheets.items():
        sheet = book.create_sheet(name)
        for row in cells:
            sheet.append(row)
    book.save(tmp_path / "harvest.XLSX")
    return tmp_path / "harvest.XLSX"


@pytest.mark.parametrize(
    "text",
    [
        "tree_id,fruit,kg\n007,1234,8.066\nR01-T02,433,9.5\n油茶-3,0,0\n=1+1,12,0.25\n",
        "\ufeffHarvest 2026;;\r\n;;\r\nTree ID;FRUIT;Kg\r\n7;1.234;8,066\r\n;;\r\nr1-t2;433;9,5 kg\r\n"
        "油茶-3;0;0\r\n'=1+1;12;0,25\r\nR09-T09;;\r\nTotal;1679;17,816\r\n",
        'tree,count,weight (g)\n7.0,"1,234",8066\nR01 T02,433,9500\n油茶－3,0,0\n=1+1,12,250\n',
        "树号\t果数\t产量（斤）\n007\t1234\t16.132\nR01-T02\t433\t19\n油茶-3\t0\t0\n=1+1\t12\t0.5\n",
        "Tree;No. of fruits;Total weight (g)\n007;1234;8.066\nR01-T02;433;9.500\n油茶-3;0;0\n=1+1;12;250\n",
        "ID,Fruit,Fruit weight g,Yield kg/tree\n007,1234,7,8.066\nR01-T02,433,22,9.5\n油茶-3,0,,0\n=1+1,12,21,.25\n",
        "树号,挂果数,单株产量（kg）\n007,1234,8.066\nR01-T02,433,9.5\n油茶-3,0,0\n=1+1,12,0.25\n",
        "tree_id,fruit_count,crown_area_m2,fruit_total,yield_kg,fruit,kg\n"
        "007,9,1,9,9,1234,8.066\nR01-T02,9,1,9,9,433,9.5\n油茶-3,9,1,9,9,0,0\n'=1+1,9,1,9,9,12,0.25\nR02,9,1,9,9,,\n",
    ],
)
def test_a_table_as_people_save_it_is_the_clean_one(tmp_path, text):
    assert rows(saved(tmp_path, text)) == CLEAN


def test_gbk_is_read_when_named_and_else_refused_with_that_advice(tmp_path):
    path = saved(tmp_path, "树号,果数,公斤\n油茶-3,10,0.5\n", "gbk")
    assert rows(path, encoding="gbk") == [("油茶-3", 10, 0.5)]
    with pytest.raises(InputError, match=r"--harvest-encoding \(gbk"):
        read_harvest(path, encoding_flag="--harvest-encoding")


def test_a_workbook_with_a_title_a_margin_remarks_and_other_sheets(tmp_path):
    cells = [["Harvest"], [], [None, "Tree ID", "Fruit", "KG"], [None, 7, 1234, 8.066, None, "wet"], []]
    cells += [[None, "R01-T02", "433", "9,5"], [None, "油茶-3", 0, 0], [None, "'=1+1", 12, 0.25], [None, "Total", 1, 1]]
    assert rows(workbook(tmp_path, Notes=[["Picked by hand"]], Autumn=cells)) == CLEAN


def test_workbooks_that_cannot_be_read_say_why(tmp_path):
    table = [["tree_id", "kg"], ["A", 1]]
    with pytest.raises(InputError, match="sheets 'Autumn' and 'Spring'"):
        read_harvest(workbook(tmp_path, Spring=table, Autumn=table))
    with pytest.raises(InputError, match=r"row 2: .* is a date"):
        with_ids_of(read_harvest(workbook(tmp_path, A=[table[0], [datetime(2026, 3, 1), 1]])), ["3-1"])
    for name, cause in (("a.xlsx", "not a readable Excel workbook"), ("a.xls", "save it as .xlsx or CSV")):
        (tmp_path / name).write_text("tree_id,kg\nA,1\n")
        with pytest.raises(InputError, match=cause):
            read_harvest(tmp_path / name)


def test_either_column_may_be_missing(tmp_path):
    harvest = read_harvest(saved(tmp_path, "tree_id,fruit_total\nA,3\n"))
    assert harvest.fruit.tolist() == [3] and np.isnan(harvest.kg).all()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tree_id,kg\nA,1\nB,lots\n", "row 3: 'kg' is 'lots'"),
        ("tree_id,kg\nA,-1\n", "row 2: 'kg' is -1"),
        ("tree_id,kg\nA,8066\n", "row 2: .* grams"),
        ("tree_id,fruit,weight\nA,1,2\n", "'weight' has no unit"),
        ("tree_id,fruit,Fruit weight (g)\nA,300,25\n", "may not be the weight of each tree's whole crop"),
        ("tree_id,fruit,单果重(克)\nA,300,25\n", "may not be the weight"),
        ("tree_id,fruit,picked_kg\nA,300,7\n", "'picked_kg' .* name it kg"),
        ("tree_id,kg\nA,1\n,2\n", "row 3: a harvest has no tree id"),
        ("tree_id,kg\n007,1\nB,1\n7,2\n", "row 4: the tree '007' is also in row 2"),
        ("tree_id,kg\nA,\n", "no harvest found"),
        ("tree_id,fruit_count,crown_area_m2,yield_kg\nA,3,1,2\n", "no harvest found"),
        ("tree_id,kg\n??-3,1\n", "row 2: .* has lost letters"),
        ("tree_id,kg\n4.30121E+11,1\n", "row 2: .* is a rounded number"),
        ("plant,kg\nA,1\n", "no tree ids"),
    ],
)
def test_a_bad_table_is_refused_with_its_row_and_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        rows(saved(tmp_path, text))


def test_an_id_that_fits_two_trees_is_not_guessed(tmp_path):
    harvest = read_harvest(saved(tmp_path, "tree_id,kg\n7,1\n1.1,2\n"))
    assert with_ids_of(harvest, ["7", "007", "1.01"]).tree_id.tolist() == ["7", "1.1"]
    with pytest.raises(InputError, match="could be '007' or '07'"):
        with_ids_of(harvest, ["07", "007"])
    with pytest.raises(InputError, match=r"what Excel made of 1\.10"):
        with_ids_of(harvest, ["1.1", "1.10"])
    marked = read_harvest(saved(tmp_path, "tree_id,kg\n#1.1,1\n#1.10,2\n"))
    assert with_ids_of(marked, ["1.1", "1.10"]).tree_id.tolist() == ["1.1", "1.10"]
