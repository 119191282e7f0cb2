<?php

declare(strict_types=1);

namespace Yoke\Bench;

/** The command line. */
final class Options
{
    /** Name => [placeholder, default, description]. */
    private const TABLE = [
        'workload' => ['A,B', 'hello', 'what to measure: names, patterns such as json-*, "wide", "all" or "none"'],
        'servers' => ['A,B', '', 'which servers; by default all that are available and fit the workload'],
        'rounds' => ['N', '3', 'rounds for each server; the table shows their median'],
        'seconds' => ['N', '5', 'length of a round, after a warm-up'],
        'requests' => ['N', '1000000', 'length of the soak workload'],
        'parked' => ['N', '10000', 'requests that the parked and streams workloads hold'],
        'build' => ['DIR', '', "Yoke's build folder; by default \$YOKE_BUILD, or build/ in the checkout"],
        'threads' => ['DIR', '', 'a second build, on thread-safe PHP, to run as yoke-threads'],
        'swoole' => ['FILE', '', 'a swoole.so built for this PHP'],
        'frankenphp' => ['FILE', '', 'a FrankenPHP program'],
        'workerman' => ['DIR', '', 'a Composer project with Workerman; by default one is made in the cache folder'],
        'results' => ['PATH', '', "a JSON file that gathers the figures of several runs, for the last table"],
        'chart' => ['PATH', '', 'where to draw that table as an SVG chart'],
    ];

    /** @var array<string, string> */
    private array $given = [];

    /** @param list<string> $arguments Each option as `--name value` or `--name=value`. */
    public function __construct(array $arguments)
    {
        while (($argument = array_shift($arguments)) !== null) {
            if (preg_match('/^--(\w+)(?:=(.*))?$/s', $argument, $match) !== 1 || !isset(self::TABLE[$match[1]])) {
                throw new Failure("unknown option '$argument'; --help lists them");
            }
            $value = $match[2] ?? array_shift($arguments) ?? '';
            $this->given[$match[1]] = $value !== '' ? $value : throw new Failure("--$match[1] needs a value");
        }
        foreach (self::TABLE as $name => [$placeholder]) {
            match ($placeholder) {
                'N' => $this->count($name),
                'DIR', 'FILE' => $this->path($name),
                default => null,
            };
        }
    }

    public static function help(): string
    {
        $help = '';
        foreach (self::TABLE as $name => [$placeholder, $default, $description]) {
            $suffix = $default === '' ? '' : " ($default)";
            $help .= sprintf("  %-19s %s%s\n", "--$name $placeholder", $description, $suffix);
        }

        return $help;
    }

    public static function cacheFolder(): string
    {
        return (getenv('XDG_CACHE_HOME') ?: getenv('HOME') . '/.cache') . '/yoke/bench';
    }

    public function count(string $name): int
    {
        $value = $this->value($name);

        return filter_var($value, FILTER_VALIDATE_INT, ['options' => ['min_range' => 1]])
            ?: throw new Failure("--$name must be a whole number from 1 up, not '$value'");
    }

    /** Absolute, or null when the option was not given. */
    public function path(string $name): ?string
    {
        $value = $this->value($name);

        return $value === '' ? null : (realpath($value) ?: throw new Failure("--$name: $value does not exist"));
    }

    /**
     * The choices that the option names, in its order. None, when it is empty.
     *
     * @template T
     * @param array<string, T> $choices
     * @param array<string, string> $groups Words that stand for several.
     * @return array<string, T>
     */
    public function pick(string $name, array $choices, array $groups = []): array
    {
        $picked = [];
        $groups += ['all' => '*', 'none' => ''];
        $split = static fn (string $words): array => preg_split('/[\s,]+/', $words, -1, PREG_SPLIT_NO_EMPTY) ?: [];
        foreach ($split(strtolower($this->value($name))) as $word) {
            foreach ($split($groups[$word] ?? $word) as $pattern) {
                $picked += array_filter($choices, static fn (string $key): bool => fnmatch($pattern, $key), ARRAY_FILTER_USE_KEY)
                    ?: throw new Failure("--$name: '$word' is none of " . implode(', ', array_keys($choices)));
            }
        }

        return $picked;
    }

    public function value(string $name): string
    {
        return $this->given[$name] ?? self::TABLE[$name][1];
    }
}
