// Package cron reads crontab(5) expressions, and finds their times as cron(8) does.
//
// The Go cron libraries speak dialects of their own. They refuse 7 for Sunday
// or let a reversed range wrap, take "?" and "*-5" for "*", and treat "*/2" as
// a restricted day field, so each field would have to be read here all the same.
package cron

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/duration"
)

// maxLength is far above the 400 bytes that it takes to list every value of every field.
const maxLength = 1000

// Parse reads five fields, a name such as @daily, or "@every DURATION", in the
// named zone. It refuses what could be misread or never comes round.
func Parse(expression, zone string) (Schedule, error) {
	if len(expression) > maxLength {
		return Schedule{}, fmt.Errorf("the cron expression is longer than %d bytes", maxLength)
	}
	location, err := loadZone(zone)
	if err != nil {
		return Schedule{}, err
	}
	words := strings.Fields(strings.ToLower(strings.TrimPrefix(expression, "\ufeff")))
	s := Schedule{text: strings.Join(words, " "), zone: location}
	if err := s.read(words); err != nil {
		return Schedule{}, fmt.Errorf("cron %q: %w", s.text, err)
	}
	if s.Next(time.Now()).IsZero() {
		return Schedule{}, fmt.Errorf("cron %q never comes round: check its day and month", s.text)
	}
	return s, nil
}

var named = map[string]string{
	"@yearly": "0 0 1 1 *", "@annually": "0 0 1 1 *", "@monthly": "0 0 1 * *", "@weekly": "0 0 * * 0",
	"@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@hourly": "0 * * * *",
}

func (s *Schedule) read(words []string) (err error) {
	const five = "write five: minute, hour, day of the month, month and day of the week"
	switch {
	case named[s.text] != "":
		words = strings.Fields(named[s.text])
	case len(words) > 0 && words[0] == "@every":
		s.every, err = readInterval(strings.Join(words[1:], " "))
		return err
	case s.text == "@reboot":
		return errors.New("a queue has no boot to run at; enqueue the job when you deploy")
	case strings.HasPrefix(s.text, "@"):
		return errors.New("the names are @yearly, @annually, @monthly, @weekly, @daily, @midnight and @hourly, " +
			"each alone, and '@every 30s'")
	case strings.HasPrefix(s.text, "tz="), strings.HasPrefix(s.text, "cron_tz="):
		return errors.New("give the time zone with --zone")
	case len(words) == 6, len(words) == 7:
		return fmt.Errorf("it has %d fields, and some crons read seconds first and others a year last; %s, or '@every 30s'",
			len(words), five)
	case len(words) != 5:
		return fmt.Errorf("it has %d of 5 fields; %s", len(words), five)
	}
	for i, values := range []*set{&s.minutes, &s.hours, &s.days, &s.months, &s.weekdays} {
		*values, err = fields[i].read(words[i])
		if err != nil {
			return fmt.Errorf("%s %q: %w", fields[i].name, words[i], err)
		}
	}
	if s.weekdays.has(lateSunday) {
		s.weekdays |= 1 << time.Sunday
	}
	// cron looks at the first character only, so "*/2" counts as a wildcard.
	s.fixedTime = words[0][0] != '*' && words[1][0] != '*'
	s.eitherDay = words[2][0] != '*' && words[4][0] != '*'
	return nil
}

func readInterval(text string) (time.Duration, error) {
	every, err := duration.Parse(text)
	if err != nil || every < time.Second || every%time.Second != 0 {
		return 0, errors.New("@every takes one duration in whole seconds, such as 30s, 1h30m or 2d")
	}
	return every, nil
}
