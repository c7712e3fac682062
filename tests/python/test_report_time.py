"""`report` and `optimize` lead with time, name the work that goes, and claim nothing of stock's."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from freezing.tools import normal, variable

import tf_plugin
from tf_plugin._cli import main
from tf_plugin._kinds import kinds
from tf_plugin._models.files import open_model
from tf_plugin._rewrite.result import ServingCosts
from tf_plugin._speed import Speedup

W = variable(512, 512)
TABLE = variable(8000, 512)
ROWS, USER = tf.TensorSpec([None, 512], name="items"), tf.TensorSpec([1, 512], name="user")


def tower(x):
    return tf.tanh(tf.tanh(x @ W) @ W)


def looped(step, x, trips=10):
    return tf.while_loop(lambda i, _: i < trips, lambda i, h: (i + 1, step(h)), (0, x))[1]


def tiled(user, items):
    return tower(tf.tile(user, [tf.shape(items)[0], 1])) * items


def decode(user):
    def step(h):
        return tf.gather(TABLE, tf.argmax(tf.matmul(h, TABLE, transpose_b=True), 1))

    return looped(step, user)


def columns(words):
    hashed = [tf.strings.to_hash_bucket_fast(each, 50) for each in tf.split(words, 100, 1)]
    return tf.concat([tf.sqrt(tf.cast(each, tf.float32) + 1) for each in hashed], 1)


def solves(x):
    return looped(lambda h: tf.linalg.solve(W, tf.sin(h)), x)


def two_losses(items):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tower(items) ** 2) + tf.reduce_sum(tf.sin(tower(items)))
    return tape.gradient(loss, W)


def sent(user, items):
    return tower(tower(tower(tower(user)))) * items


PROGRAMS = {
    "twins": (lambda items: tower(items) + tf.sin(tower(items)), ROWS),
    "invariant": (lambda items: looped(lambda h: h * tower(items), items), ROWS),
    "tied_table": (decode, USER),
    "repeated_rows": (tiled, USER, ROWS),
    "unread_rows": (lambda items: tower(items)[-1], tf.TensorSpec([64, 512], name="items")),
    "siblings": (columns, tf.TensorSpec([1, 100], tf.string)),
    "factorization": (solves, tf.TensorSpec([512, 1])),
    "twin_backward": (two_losses, ROWS),
}
SENT = sent, tf.TensorSpec([None, 512], name="user"), ROWS


def export(folder, body, *specs, jit_compile=False):
    model = tf.Module()
    model.serve = tf.function(body, specs, autograph=False, jit_compile=jit_compile)
    model.weights = list(model.serve.get_concrete_function().variables)
    tf.saved_model.save(model, str(folder), model.serve)
    return str(folder)


def run(capsys, *arguments):
    """The exit status, and all that was printed."""
    try:
        main(list(map(str, arguments)))
        status = 0
    except SystemExit as stop:
        status = stop.code
    return status, " ".join("".join(capsys.readouterr()).split())


def test_each_kind_of_the_table_is_tried_here():
    assert set(kinds()) == {*PROGRAMS, "equal_rows", "weights", "scales"}


@pytest.mark.parametrize("kind", PROGRAMS)
def test_a_function_gets_its_kind_its_line_and_an_estimate(kind):
    body, *specs = PROGRAMS[kind]
    report = tf_plugin.find_repeats(tf.function(body).get_concrete_function(*specs))
    [work, *_] = (each for each in report.duplicate_work if each.kind == kind)
    assert work.share > 0.2 and work.lines[0].file == __file__
    assert work.remedy == "tf_plugin.enable()" and kind in report.kinds_found
    gain = report.gains[0]
    assert gain.speedup.times > 1.3 and kind in gain.removes
    assert gain.summary.startswith("about ") and "(estimated): removes " in gain.summary
    assert kinds()[kind].words in gain.summary and kinds()[kind].words in report.to_html()


@pytest.mark.parametrize("kind", [kind for kind in PROGRAMS if kind != "twin_backward"])
def test_optimize_leads_with_time_and_names_the_work(tmp_path, kind):
    source = export(tmp_path / "model", *PROGRAMS[kind])
    result = tf_plugin.optimize_saved_model(
        source, tmp_path / "out", freeze=kind in ("factorization", "siblings")
    )
    assert result.estimate.times > 1.3 and kind in result.removes and result.speedup is None
    speed, work = str(result).partition("Wrote ")[2].splitlines()[1:3]
    assert speed.startswith("About ") and speed.endswith("(estimated).")
    assert kinds()[kind].words in work
    assert json.loads(result.to_json())["estimate"]["times"] == result.estimate.times


def test_a_gain_that_only_a_server_gets_is_called_that(tmp_path):
    tables = [variable(50, 4, seed=i) for i in range(60)]

    def lookups(ids):
        found = map(tf.gather, tables, tf.unstack(ids, axis=1))
        return tf.concat([tf.tanh(tf.nn.relu(each) * 2 + 1) for each in found], 1)

    source = export(tmp_path / "model", lookups, tf.TensorSpec([1, 60], tf.int32))
    _, plain, serving, _ = tf_plugin.find_repeats(source).gains
    assert plain.removes == serving.removes == ("siblings",)
    assert "that is for a server" in plain.summary and "server" not in serving.summary
    assert serving.command.endswith("--signatures-only")


def test_the_estimate_follows_the_work(tmp_path):
    def seconds(name, body, *specs):
        model = open_model(export(tmp_path / name, body, *specs) + "/saved_model.pb")
        return model.times([], [])["serving_default"][0]

    x, inner = tf.TensorSpec([512, 512]), tf.function(lambda x: (tower(x), tf.sin(x)))
    once = seconds("once", tower, x)
    for name, body, times in [
        ("loop", lambda x: looped(tower, x, 7), 7),
        ("nested", lambda x: looped(lambda h: looped(tower, h, 3), x, 5), 15),
        ("branch", lambda x: tf.cond(x[0, 0] > 0, lambda: tower(x), lambda: x), 0.5),
        ("unread", lambda x: tower(inner(x)[1]), 1),
    ]:
        assert seconds(name, body, x) / once == pytest.approx(times, rel=0.05), name


@pytest.mark.parametrize(
    ("body", "compiled"),
    [
        (lambda x: tf.sin(x @ x) + tf.function(lambda: x @ x)(), False),
        (lambda x: looped(lambda h: h * (tf.eye(512) @ tf.ones([512, 512])), x), False),
        (lambda x: tower(x) + tf.sin(tower(x)), True),
    ],
    ids=["stock merges", "stock folds", "XLA merges"],
)
def test_no_gain_is_claimed_that_stock_has(tmp_path, body, compiled):
    source = export(tmp_path / "model", body, tf.TensorSpec([512, 512]), jit_compile=compiled)
    result = tf_plugin.optimize_saved_model(source, tmp_path / "out")
    assert (result.estimate, result.removes) == (None, ()) and "speed" not in str(result)


def test_the_words_say_what_a_figure_rests_on():
    assert str(Speedup.estimated((8, 2), (1, 2), "rank")) == (
        "about 8.0 times the speed on a batch of 32, and 1.0 on a batch of 1 (estimated, in rank)"
    )
    assert "on a batch of 32 (estimated)" in str(Speedup.estimated((8, 2), (1, 0), ""))
    assert str(Speedup.estimated((8, 0), (2, 0), "")) == "about 4.0 times the speed (estimated)"
    assert [str(Speedup(times, is_measured=True)) for times in (12.3, 1.02, 0.7)] == [
        "12 times the speed (measured)",
        "about the same speed (measured)",
        "0.7 times the speed (measured)",
    ]


def test_fail_on_rejects_a_model_until_it_is_optimized(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export("model", *PROGRAMS["repeated_rows"])
    status, printed = run(capsys, "report", "model", "--fail-on", "twins,repeated_rows")
    assert status == 1 and printed.endswith(
        "model has repeated_rows (work on rows that the model itself repeats)"
    )
    line = printed.partition("tf-plugin optimize model small ")[2]
    assert line.index("times the speed") < line.index("removes work") < line.index("MB become")
    assert run(capsys, "optimize", "model", "small")[0] == 0
    assert run(capsys, "report", "small", "--fail-on", "repeated_rows")[0] == 0


def test_fail_on_never_passes_what_it_could_not_check(tmp_path, capsys):
    tf.saved_model.save(tf.Module(), str(tmp_path), signatures={})
    for kind, message in [
        ("twin", "knows no kind 'twin'; it takes tied_table, twins"),
        ("", "knows no kind ''"),
        ("equal_rows", "add --inputs"),
        ("twins", "could not look for twins"),
    ]:
        status, printed = run(capsys, "report", tmp_path, "--fail-on", kind)
        assert status == 2 and message in printed


@pytest.fixture(scope="module")
def ranker(tmp_path_factory):
    return export(tmp_path_factory.mktemp("ranker"), *SENT)


def requests(users):
    return {"user": np.repeat(normal(users, 512), 8 // users, 0), "items": normal(8, 512)}


def test_equal_rows_are_not_promised_without_requests(ranker, tmp_path):
    report = tf_plugin.find_repeats(ranker)
    assert not report.duplicate_work and not any(each.speedup for each in report.gains)
    assert "--inputs FILE measures whether --distinct-rows pays" in report.notes[-1]
    result = tf_plugin.optimize_saved_model(ranker, tmp_path / "out", distinct_rows=True)
    assert result.estimate is None and "The gain depends on the requests" in str(result)


@pytest.mark.parametrize(
    ("users", "seconds", "verdict"),
    [
        (2, [0.25], "recommended for serving (no XLA, no TFLite): user has 2 distinct of 8 rows"),
        (2, [0.87], "does not pay on `inputs`: beside a rewrite without it, it gives 1.1 times"),
        (2, [0.5, 0.6, 1.1], "it gives no change in speed that stands out from the noise"),
        (8, [0.25], "--distinct-rows would not pay: `inputs` has few equal rows, or none"),
    ],
)
def test_distinct_rows_is_advised_only_where_it_pays(ranker, monkeypatch, users, seconds, verdict):
    def measure(models, *_):
        is_distinct = [each.has_plugin or "/distinct/" in each.file for each in models]
        return [[ServingCosts(0, 0, s, 0) for s in (seconds if x else [1])] for x in is_distinct]

    monkeypatch.setattr("tf_plugin._report.on_requests.measure", measure)
    report = tf_plugin.find_repeats(ranker, inputs=requests(users))
    assert verdict in " ".join(str(report).split())
    pays = "recommended" in verdict
    assert report.gains[-1].command.endswith(" --distinct-rows") == pays
    assert report.kinds_found == [work.kind for work in report.duplicate_work]
    assert report.kinds_found == ["equal_rows"] * pays


def test_a_request_with_padded_bytes_counts_once(tmp_path, monkeypatch):
    def measure(models, workload, *_):
        assert [list(each["words"][0]) for each in workload.requests] == [[b"a", b"bb"] * 2]
        return [[ServingCosts(0, 0, 1, 0)] for _ in models]

    monkeypatch.setattr("tf_plugin._report.on_requests.measure", measure)
    lengths = tf.function(lambda words: tf.strings.length(words), [tf.TensorSpec([4], tf.string)])
    tf.saved_model.save(tf.Module(), tmp_path, lengths)
    report = tf_plugin.find_repeats(tmp_path, inputs={"words": np.array([b"a", b"bb"] * 2)})
    assert [(each.distinct, each.rows) for each in report.equal_rows] == [(2, 4)]


def test_equal_features_of_examples_are_counted():
    from tf_plugin._report.equal_rows import find_equal_rows
    from tf_plugin._rewrite.measure import Workload

    def example(item):
        made = tf.train.Example()
        made.features.feature["user"].bytes_list.value.append(b"ann")
        made.features.feature["item"].int64_list.value.append(item)
        return made.SerializeToString()

    request = {
        "x": [np.array(list(map(example, range(4))), object)],
        "words": [np.array([b"a", b"b", b"a", b"a"], object)],
        "scalar": [np.float32(1)],
    }
    found = find_equal_rows(Workload([], "", [], [request, request], ["x"]))
    assert [(r.input, r.distinct, r.rows) for r in found] == [("x/user", 2, 8), ("words", 4, 8)]


def test_requests_that_do_not_fit_are_an_error(ranker):
    for inputs, message in [
        ({"items": normal(8, 512)}, "no whole request: serving_default takes items, user"),
        ({"movies": normal(8, 512)}, "no input of the model: movies"),
        (requests(2) | {"items": normal(3, 512)}, "nothing was measured: the original"),
    ]:
        with pytest.raises(ValueError, match=message):
            tf_plugin.find_repeats(ranker, inputs=inputs)
    with pytest.raises(ValueError, match="inputs are for a model's files"):
        tf_plugin.find_repeats(tf.compat.v1.GraphDef(), inputs=requests(2))


@pytest.mark.slow
def test_inputs_measure_each_command(ranker, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("tf_plugin._rewrite.measure._ROUNDS", 1)
    np.savez(tmp_path / "requests.npz", **requests(1))
    main(["report", ranker, "--inputs", str(tmp_path / "requests.npz"), "--json"])
    report = json.loads(capsys.readouterr().out)
    assert report["equal_rows"] == [{"input": "user", "rows": 8, "distinct": 1}]
    assert len(report["gains"]) >= 3
    assert all(gain["speedup"]["is_measured"] for gain in report["gains"])


@pytest.mark.slow
@pytest.mark.parametrize("width", [360, 1280])
def test_the_page_shows_each_gain_without_scrolling_sideways(tmp_path, width):
    from playwright.sync_api import sync_playwright

    source = export(tmp_path / "a_model_with_a_rather_long_name", *PROGRAMS["repeated_rows"])
    (tmp_path / "page.html").write_text(tf_plugin.find_repeats(source).to_html())
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.goto((tmp_path / "page.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        gains = page.locator("td", has_text="times the speed").all()
        assert len(gains) == 3
        for box in (each.bounding_box() for each in gains):
            assert box["x"] + box["width"] <= width
        assert gains[0].bounding_box()["y"] < 800
