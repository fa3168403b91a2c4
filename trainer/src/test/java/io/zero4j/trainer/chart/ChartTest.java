package io.zero4j.trainer.chart;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.trainer.chart.Series.Style;
import java.io.StringReader;
import java.util.List;
import java.util.stream.DoubleStream;
import java.util.stream.IntStream;
import javax.xml.parsers.DocumentBuilderFactory;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.w3c.dom.Element;
import org.w3c.dom.NodeList;
import org.xml.sax.InputSource;

class ChartTest {
  private static final Axis TEN = Axis.counting("", 10);

  /** Its axes span x from 76 to 870, and y from 140 up to 40. */
  private final Chart chart = new Chart("", "", TEN, TEN, 100);

  @ParameterizedTest
  @CsvSource({
    "2.31, 5.6, 2 2.5 3 3.5 4 4.5 5 5.5 6",
    "0, 0.0003, 0 0.00005 0.0001 0.00015 0.0002 0.00025 0.0003",
    "-3, 7, -4 -2 0 2 4 6 8",
    "0.1, 0.10000000000000002, 0 0.02 0.04 0.06 0.08 0.1",
    "0, 0, 0 0.2 0.4 0.6 0.8 1",
    "-5, -5, -5 -4 -3 -2 -1 0",
    "NaN, Infinity, 0 0.2 0.4 0.6 0.8 1",
    "1, 1e38, 0 2E+37 4E+37 6E+37 8E+37 1E+38"
  })
  void ticksAreRoundAndCoverTheValues(double least, double most, String ticks) {
    assertThat(labels(Axis.linear("", DoubleStream.of(least, most)))).isEqualTo(ticks);
  }

  @Test
  void stepsAreWholeAndDecadesAreEven() {
    assertThat(labels(Axis.counting("", 2))).isEqualTo("0 1 2");
    assertThat(labels(Axis.counting("", 1150))).isEqualTo("0 200 400 600 800 1000");
    Axis decades = Axis.logarithmic("", DoubleStream.of(0, 108, 2600));
    assertThat(labels(decades)).isEqualTo("100 1000 10000");
    assertThat(decades.share(1000)).isBetween(0.4999, 0.5001);
  }

  @Test
  void aLineJoinsThePointsThatHaveAPlace() throws Exception {
    List<Point> points = List.of(new Point(0, 0), new Point(1, Double.NaN), new Point(5, 10));
    chart.add("", "red", Style.SOLID, points);
    assertThat(elements(chart, "polyline"))
        .extracting(line -> line.getAttribute("points"))
        .containsExactly("76 140 473 40");
  }

  @Test
  void aBarStartsWhereTheLastInItsRowEnds() throws Exception {
    chart.add("", "red", Style.BARS, List.of(new Point(5, 1)));
    chart.add("", "blue", Style.BARS, List.of(new Point(1, 1), new Point(1, 2)));
    assertThat(elements(chart, "rect").subList(1, 4))
        .extracting(bar -> bar.getAttribute("x") + " + " + bar.getAttribute("width"))
        .containsExactly("76 + 397", "473 + 79.4", "76 + 79.4");
  }

  @Test
  void labelsKeepOffTheEdgeAndOtherPointsAndShareASpot() throws Exception {
    chart.add(
        "",
        "red",
        Style.SCATTER,
        List.of(
            labelled(10, "edge"),
            labelled(2, "crowded"),
            labelled(2.4, "all on host"),
            labelled(2.4, "all on disk")));
    assertThat(elements(chart, "text"))
        .extracting(text -> text.getTextContent() + " " + text.getAttribute("text-anchor"))
        .endsWith("edge end", "crowded end", "all on host or disk start");
  }

  @Test
  void textStaysText() throws Exception {
    String text = "<b a=\"1\">&amp; é 😀";
    Chart named = new Chart(text, text + "\0\ud800", Axis.categories(text, List.of(text)), TEN, 9);
    named.add(text, text, Style.SCATTER, List.of(new Point(0, 1, Marker.DOT, text, text, true)));
    assertThat(elements(named, "b")).isEmpty();
    assertThat(elements(named, "text"))
        .filteredOn(each -> each.getTextContent().strip().equals(text))
        .hasSize(6);
    assertThat(elements(named, "title")).extracting(Element::getTextContent).containsExactly(text);
  }

  private static Point labelled(double x, String label) {
    return new Point(x, 5, Marker.CIRCLE, "", label, false);
  }

  private static String labels(Axis axis) {
    return String.join(" ", axis.ticks().stream().map(Axis.Tick::label).toList());
  }

  private static List<Element> elements(Chart chart, String tag) throws Exception {
    NodeList found =
        DocumentBuilderFactory.newInstance()
            .newDocumentBuilder()
            .parse(new InputSource(new StringReader(Chart.svg(chart).toString())))
            .getElementsByTagName(tag);
    return IntStream.range(0, found.getLength()).mapToObj(i -> (Element) found.item(i)).toList();
  }
}
