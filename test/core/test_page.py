from ct_adapt.reports.page import Page, stacked_axes

MARKUP = '"><script>alert(1)</script> $\\oops$'


def test_users_text_stays_text(tmp_path):
    page = Page(MARKUP)
    page.heading(MARKUP)
    page.paragraph(MARKUP)
    page.table([MARKUP], [[MARKUP], [0.123456], [1234]])
    figure, (axes,) = stacked_axes()
    axes.set_title(MARKUP)
    page.figure(figure, MARKUP)
    page.write(tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text()
    assert "<script" not in html
    assert html.count("&lt;script&gt;") == 8
    assert ">0.1235<" in html
    assert ">1,234<" in html
