package cron

import (
	"archive/zip"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func parse(t *testing.T, expression, zone string) Schedule {
	t.Helper()
	s, err := Parse(expression, zone)
	require.NoError(t, err)
	return s
}

// assertTimes holds that want, as month, day and time in the zone, are the next times after from.
func assertTimes(t *testing.T, s Schedule, from, layout, want string) {
	t.Helper()
	at, err := time.Parse(time.RFC3339, from)
	require.NoError(t, err)
	var got []string
	for range strings.Split(want, ", ") {
		at = s.Next(at)
		got = append(got, at.In(s.Zone()).Format(layout))
	}
	assert.Equal(t, want, strings.Join(got, ", "), s.String())
}

func TestExpressionsMeanWhatCrontabSays(t *testing.T) {
	t.Parallel()
	// 1 January 2027 is a Friday.
	for expression, want := range map[string]string{
		"* * * * *":               "01-01 00:01, 01-01 00:02",
		"0,59 0,23 * * *":         "01-01 00:59, 01-01 23:00, 01-01 23:59, 01-02 00:00",
		"1-9/4,08 00 * * *":       "01-01 00:01, 01-01 00:05, 01-01 00:08, 01-01 00:09, 01-02 00:01",
		"*/45 * * * *":            "01-01 00:45, 01-01 01:00",
		"*/60 */24 * * *":         "01-02 00:00, 01-03 00:00",
		"40/15 * * * *":           "01-01 00:40, 01-01 00:55, 01-01 01:40",
		"23 0-23/2 * * *":         "01-01 00:23, 01-01 02:23",
		"0 0 31 * *":              "01-31 00:00, 03-31 00:00",
		"0 0 */15 * *":            "01-16 00:00, 01-31 00:00, 02-01 00:00",
		"0 0 1 */5 *":             "06-01 00:00, 11-01 00:00, 01-01 00:00",
		"0 0 1 feb-mar,july,12 *": "02-01 00:00, 03-01 00:00, 07-01 00:00, 12-01 00:00",
		"0 0 * * 0":               "01-03 00:00, 01-10 00:00",
		"0 0 * * 7":               "01-03 00:00, 01-10 00:00",
		"0 0 * * sun":             "01-03 00:00, 01-10 00:00",
		"0 0 * * 6-7":             "01-02 00:00, 01-03 00:00, 01-09 00:00",
		"0 0 * * sat-sun":         "01-02 00:00, 01-03 00:00, 01-09 00:00",
		"0 0 * * sun-mon":         "01-03 00:00, 01-04 00:00, 01-10 00:00",
		"0 0 * * mon-fri/2":       "01-04 00:00, 01-06 00:00, 01-08 00:00, 01-11 00:00",
		"0 0 * * */3":             "01-02 00:00, 01-03 00:00, 01-06 00:00",
		"30 4 1,15 * 5":           "01-01 04:30, 01-08 04:30, 01-15 04:30, 01-22 04:30, 01-29 04:30, 02-01 04:30",
		"0 6 3 * 2":               "01-03 06:00, 01-05 06:00",
		"0 0 1-31 * mon":          "01-02 00:00, 01-03 00:00",
		"0 0 30 2 mon":            "02-01 00:00, 02-08 00:00",
		"0 0 */2 * mon":           "01-11 00:00, 01-25 00:00, 02-01 00:00",
		"0 0 1-7 * */7":           "01-03 00:00, 02-07 00:00",
		"0 0 */31,1-7 * mon":      "01-04 00:00, 02-01 00:00, 03-01 00:00",
		"@yearly":                 "01-01 00:00, 01-01 00:00",
		"@annually":               "01-01 00:00, 01-01 00:00",
		"@monthly":                "02-01 00:00, 03-01 00:00",
		"@weekly":                 "01-03 00:00, 01-10 00:00",
		"@daily":                  "01-02 00:00, 01-03 00:00",
		"@midnight":               "01-02 00:00, 01-03 00:00",
		"@hourly":                 "01-01 01:00, 01-01 02:00",
		"@every 1h30m":            "01-01 01:30, 01-01 03:00",
		"@every 7d":               "01-07 00:00, 01-14 00:00", // The epoch was a Thursday.
	} {
		assertTimes(t, parse(t, expression, "UTC"), "2027-01-01T00:00:00Z", "01-02 15:04", want)
	}
	assertTimes(t, parse(t, "0 0 29 2 */7", "Europe/Berlin"), "2080-01-01T00:00:00Z", time.DateOnly, "2088-02-29, 2128-02-29")
	assertTimes(t, parse(t, "@every 10s", "Asia/Kathmandu"), "2027-01-01T00:00:09.9Z", time.TimeOnly, "05:45:10, 05:45:20")
}

func TestClockChanges(t *testing.T) {
	t.Parallel()
	const spring, autumn = "2027-03-28T01:00:00+01:00", "2027-10-31T01:00:00+02:00"
	for _, c := range []struct{ expression, zone, from, want string }{
		{"30 2 * * *", "Europe/Berlin", spring, "28 03:00+02, 29 02:30+02"},
		{"30 2 * * *", "Europe/Berlin", "2027-03-28T01:59:59+01:00", "28 03:00+02"},
		{"0 2,3 * * *", "Europe/Berlin", spring, "28 03:00+02, 29 02:00+02"},
		{"30 2 * * *", "Europe/Berlin", autumn, "31 02:30+02, 01 02:30+01"},
		{"30 2 * * *", "Europe/Berlin", "2027-10-31T02:10:00+01:00", "01 02:30+01"},
		{"30 * * * *", "Europe/Berlin", spring, "28 01:30+01, 28 03:30+02"},
		{"*/30 2 * * *", "Europe/Berlin", spring, "29 02:00+02"},
		{"@hourly", "Europe/Berlin", autumn, "31 02:00+02, 31 02:00+01, 31 03:00+01"},
		{"@daily", "America/Santiago", "2026-09-05T12:00:00Z", "06 01:00-03, 07 00:00-03"},
		{"0 12 2 1 *", "Europe/Berlin", "2040-12-30T00:00:00Z", "02 12:00+01"},
	} {
		assertTimes(t, parse(t, c.expression, c.zone), c.from, "02 15:04Z07", c.want)
	}
}

// The model wakes every minute and looks at the clock, as the cron daemon does.
func TestNextAgreesWithADaemon(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices string) string { all := strings.Fields(choices); return all[random.IntN(len(all))] }
	for range 300 {
		s := parse(t, fmt.Sprintf("%s %s * * *", pick("0 30 15,45 */20 * 59"), pick("0 1 2 3 23 1-3 0,2 * */2")),
			pick("Europe/Berlin America/New_York America/Havana America/Santiago Australia/Lord_Howe Antarctica/Troll Pacific/Chatham"))
		_, change := time.Date(2026+random.IntN(30), time.Month(1+random.IntN(12)), 1, 0, 0, 0, 0, s.zone).ZoneBounds()
		at := change.Add(-24 * time.Hour).Truncate(time.Minute)
		next, highest := s.Next(at), reading(at)
		for range 48 * 60 {
			at = at.Add(time.Minute)
			due := !s.fixedTime && s.hours.has(at.Hour()) && s.minutes.has(at.Minute())
			for s.fixedTime && highest.Before(reading(at)) {
				highest = highest.Add(time.Minute)
				due = due || s.hours.has(highest.Hour()) && s.minutes.has(highest.Minute())
			}
			if due != next.Equal(at) {
				t.Fatalf("%s in %s: at %s due is %t, and Next said %s", s, s.zone, at, due, next)
			}
			if due || random.IntN(30) == 0 {
				next = s.Next(at.Add(time.Duration(random.Int64N(int64(time.Minute)))))
			}
		}
	}
}

func TestWhatCouldBeMisreadIsRefusedWithTheReason(t *testing.T) {
	t.Parallel()
	for reason, expressions := range map[string][]string{
		"seconds first":    {"0 15 10 * * *", "0 15 10 * * * 2030", "0 0 12 ? * MON"},
		"of 5 fields":      {"", "* * * *", "0 9 * * * run the daily job"},
		"write five":       {"0 9 * * mon, fri", "0 9 * * mon - fri", "0 9 * * * # digest"},
		"Quartz":           {"0 0 ? * 1", "0 0 L * *", "0 0 15W * *", "0 0 LW * *", "0 0 * * 5L", "0 0 * * fri#3", "0 0 L-2 * *"},
		"never comes":      {"0 0 30 2 *", "0 0 31 4,jun *"},
		"runs backwards":   {"0 22-2 * * *", "0 0 * * fri-mon", "0 0 * nov-feb *", "0 0 * * 5-0"},
		"within its field": {"*/90 * * * *", "0 */25 * * *", "*/0 * * * *", "* * * * */x", "*/5/2 * * * *", "0 0 * * */14"},
		"reaches Sunday":   {"0 0 * * 1/2"},
		"is not a number": {
			"60 * * * *", "0 24 * * *", "0 0 0 * *", "0 0 32 * *", "0 0 * 0 *", "0 0 * 13 *", "0 0 * * 8", "-1 * * * *", "+1 * * * *",
			"0, 30 * * *", "* /5 * * *",
			"1,,2 * * * *", "*-5 * * * *", "1-2-3 * * * *", "0 0 * mon *", "0 0 * ma *", "0 0 * * monkey", "H * * * *", "0 1–5 * * *",
		},
		"no boot":       {"@reboot"},
		"the names are": {"@fortnightly", "@daily 9"},
		"--zone":        {"CRON_TZ=Asia/Tokyo 0 9 * * *", "TZ=UTC @daily"},
		"whole seconds": {"@every", "@every 5", "@every 0s", "@every -1m", "@every 1500ms", "@every 1h/15m", "@every 1 m"},
		"longer than":   {strings.Repeat("1,", 600) + "1 * * * *"},
	} {
		for _, expression := range expressions {
			_, err := Parse(expression, "UTC")
			assert.ErrorContains(t, err, reason, expression)
		}
	}
	for _, zone := range []string{"", "Mars", "Local", "localtime", "+02:00", "Europe", "../UTC"} {
		_, err := Parse("@daily", zone)
		assert.ErrorContains(t, err, "no such zone", zone)
	}
}

func TestCaseAndSpacesMakeNoDifference(t *testing.T) {
	t.Parallel()
	s := parse(t, "\ufeff 0\t9  *\u00a0JAN Mon-FRI\r\n", " america/port-au-prince ")
	assert.Equal(t, "0 9 * jan mon-fri", s.String())
	assert.Equal(t, "America/Port-au-Prince", s.Zone().String())
	assert.Equal(t, "@every 30s", parse(t, "@Every  30S", "utc").String())
}

func TestEveryZoneOfGoIsListed(t *testing.T) {
	t.Parallel()
	root, err := exec.Command("go", "env", "GOROOT").Output()
	require.NoError(t, err)
	zones, err := zip.OpenReader(filepath.Join(strings.TrimSpace(string(root)), "lib", "time", "zoneinfo.zip"))
	require.NoError(t, err)
	defer zones.Close()
	for _, file := range zones.File {
		zone, err := loadZone(strings.ToUpper(file.Name))
		require.NoError(t, err, "add it to zones.txt")
		assert.Equal(t, file.Name, zone.String())
	}
}

func TestTemporalsExpressionsAreTranslatedOnlyIfExact(t *testing.T) {
	t.Parallel()
	for stored, want := range map[string]string{
		"0 9 * * mon-fri": "0 9 * * mon-fri", "0 6 3 * 2": "0 6 3 * 2", "@every 1d": "@every 1d", "@daily # digest": "@daily",
		"0 15 10 * * *": "0 15 10 * *", "0 0 9 * * mon *": "0 9 * * mon",
		"0 9 * * * 2030": "", "30 0 9 * * * *": "", "0 6 3 * 2 *": "", "@every 1h/15m": "", "*/90 * * * *": "",
	} {
		s, err := FromTemporal(stored, "UTC")
		assert.Equal(t, want, s.String(), stored)
		assert.Equal(t, want == "", err != nil, stored)
	}
}
