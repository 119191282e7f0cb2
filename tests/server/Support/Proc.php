<?php

namespace Yoke\Tests;

/** What /proc says about processes. A zombie counts as gone. */
final class Proc
{
    /** Every live process: pid => [name, parent, session, started]. */
    public static function all(): array
    {
        $pids = array_map('intval', array_filter(scandir('/proc'), 'ctype_digit'));
        sort($pids);
        return array_filter(array_combine($pids, array_map(self::describe(...), $pids)));
    }

    public static function describe(int $pid): ?array
    {
        if (!preg_match('/^\d+ \((.*)\) (.*)$/s', (string) @file_get_contents("/proc/$pid/stat"), $match)) {
            return null;
        }
        $fields = explode(' ', $match[2]);
        return in_array($fields[0], ['Z', 'X'], true) ? null : [
            'name' => $match[1],
            'parent' => (int) $fields[1],
            'session' => (int) $fields[3],
            'started' => (int) $fields[19],
        ];
    }

    public static function isAlive(int $pid): bool
    {
        return self::describe($pid) !== null;
    }

    public static function children(int ...$parents): array
    {
        return array_keys(array_filter(self::all(), fn ($process) => in_array($process['parent'], $parents, true)));
    }

    /** One line of /proc/PID/status, such as 'Uid' or 'Threads'. */
    public static function status(int $pid, string $field): string
    {
        preg_match("/^$field:[ \t]*(.*)$/m", file_get_contents("/proc/$pid/status"), $match);
        return trim($match[1]);
    }

    public static function residentBytes(int $pid): int
    {
        return 1024 * (int) self::status($pid, 'VmRSS');
    }

    /** Open descriptors, number => target; null if the process is gone or this user may not look. */
    public static function descriptors(int $pid): ?array
    {
        $numbers = @scandir("/proc/$pid/fd");
        if ($numbers === false) {
            return null;
        }
        $targets = [];
        foreach (array_filter($numbers, 'ctype_digit') as $number) {
            $targets[$number] = @readlink("/proc/$pid/fd/$number");
        }
        return array_filter($targets) ?: null;
    }
}
