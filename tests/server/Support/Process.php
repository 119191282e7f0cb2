<?php

namespace Yoke\Tests;

/** A program in a session of its own, with exactly the given environment and its output in files. */
final class Process
{
    /** proc_open() would pass on the test's sockets and ignored signals, and would drop empty variables. */
    private const LAUNCHER = <<<'SH'
        for fd in /proc/$$/fd/*; do fd=${fd##*/}; ((fd > 2)) && exec {fd}>&-; done
        exec setsid env --default-signal --ignore-environment "$@"
        SH;

    private static array $unfinished = [];

    public readonly int $pid;
    private $handle;
    private Folder $output;
    private ?int $exitCode = null;
    private array $descendants = [];

    public function __construct(array $command, array $env = [], ?string $cwd = null)
    {
        $env = array_filter($env + ['PATH' => getenv('PATH') . ':/usr/sbin:/sbin'], fn ($value) => $value !== null);
        $assignments = array_map(fn ($name, $value) => "$name=$value", array_keys($env), $env);
        $this->output = new Folder();
        $this->handle = proc_open(
            ['bash', '-c', self::LAUNCHER, 'launcher', ...$assignments, ...array_map('strval', $command)],
            [
                ['file', '/dev/null', 'r'],
                ['file', $this->output->write('stdout', ''), 'a'],
                ['file', $this->output->write('stderr', ''), 'a'],
            ],
            $pipes,
            $cwd,
        );
        $this->pid = $this->refresh()['pid'];
        self::$unfinished[$this->pid] = $this;
    }

    /** Runs a program to its end. */
    public static function run(array $command, array $env = [], ?string $cwd = null, ?float $seconds = null): Result
    {
        $process = new self($command, $env, $cwd);
        try {
            return $process->wait($seconds);
        } finally {
            $process->kill();
        }
    }

    public function stdout(): string
    {
        return $this->output->read('stdout');
    }

    public function stdoutPath(): string
    {
        return "{$this->output->path}/stdout";
    }

    public function stderr(): string
    {
        return $this->output->read('stderr');
    }

    public function isRunning(): bool
    {
        if ($this->exitCode === null) {
            $this->refresh();
        }
        return $this->exitCode === null;
    }

    public function signal(int $signal): void
    {
        if ($this->isRunning()) {
            $this->family();
            posix_kill($this->pid, $signal);
        }
    }

    public function wait(?float $seconds = null): Result
    {
        Wait::until(fn () => !$this->isRunning(), "process $this->pid to exit", $seconds);
        return new Result($this->exitCode, $this->stdout(), $this->stderr());
    }

    /** The live processes that descend from this one, orphans included: pid => name. */
    public function family(): array
    {
        $all = Proc::all();
        $family = [];
        do {
            $known = count($family);
            foreach ($all as $pid => $process) {
                if (
                    $process['session'] === $this->pid
                    || isset($family[$process['parent']])
                    || ($this->descendants[$pid] ?? null) === $process['started']
                ) {
                    $family[$pid] = $process['name'];
                    $this->descendants[$pid] = $process['started'];
                }
            }
        } while (count($family) > $known);
        unset($family[$this->pid]);
        return $family;
    }

    /** Ends the process and all that it started. */
    public function kill(): void
    {
        if (!isset(self::$unfinished[$this->pid])) {
            return;
        }
        $this->signal(SIGKILL);
        Wait::poll(function () {
            $family = array_keys($this->family());
            array_map(fn ($pid) => posix_kill($pid, SIGKILL), $family);
            return !$family && !$this->isRunning();
        });
        unset(self::$unfinished[$this->pid]);
    }

    public static function killAll(): void
    {
        array_map(fn ($process) => $process->kill(), self::$unfinished);
    }

    /** PHP 8.2 reports the exit code only once. */
    private function refresh(): array
    {
        $status = proc_get_status($this->handle);
        if (!$status['running']) {
            $this->exitCode = $status['signaled'] ? 128 + $status['termsig'] : $status['exitcode'];
        }
        return $status;
    }
}
