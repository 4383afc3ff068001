// Draws the charts of a comparison's page. Its marks open no dialog, so they have no row.
const rowOf = () => null;
data.charts.forEach((chart, index) => chart && document.getElementById(`chart-${index}`).append(chartOf(chart)));
