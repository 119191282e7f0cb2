<?php

declare(strict_types=1);

namespace Yoke\Bench;

/** A child process, with its output in an unlinked file. Whoever starts one calls stop(). */
final class Process
{
    public readonly int $pid;

    /** @var resource */
    private $handle;
    /** @var resource */
    private $output;
    private ?int $exitCode = null;

    /**
     * @param list<string> $command
     * @param array<string, string> $environment Added to ours.
     */
    public function __construct(array $command, string $cores, array $environment = [], ?string $folder = null)
    {
        // Opened twice, so that reading does not move the position at which the child writes.
        $path = (string) tempnam(sys_get_temp_dir(), 'yoke-bench-');
        $this->output = fopen($path, 're') ?: throw new Failure("cannot open $path");
        $streams = [['file', '/dev/null', 'r'], ['file', $path, 'a'], ['file', $path, 'a']];
        $pinned = ['setpriv', '--pdeathsig', 'TERM', 'taskset', '--cpu-list', $cores, ...$command];
        $this->handle = proc_open($pinned, $streams, $pipes, $folder, $environment + getenv())
            ?: throw new Failure("cannot start $command[0]");
        unlink($path);
        $this->pid = $this->poll();
    }

    /**
     * Runs a command to its end, and returns its output, or fails with it.
     *
     * @param list<string> $command
     */
    public static function run(array $command): string
    {
        $process = new self($command, Cores::shared()->load);
        try {
            return $process->finish($command[0], 300);
        } finally {
            $process->stop();
        }
    }

    /** @phpstan-impure */
    public function running(): bool
    {
        $this->poll();

        return $this->exitCode === null;
    }

    public function output(): string
    {
        rewind($this->output);

        return trim((string) stream_get_contents($this->output));
    }

    /** Waits for a successful end and returns the output. */
    public function finish(string $name, float $seconds): string
    {
        Wait::until("$name to end", fn (): bool => !$this->running(), $seconds);
        if ($this->exitCode !== 0) {
            throw new Failure("$name failed:\n" . $this->output());
        }

        return $this->output();
    }

    public function catches(int $signal): bool
    {
        preg_match('/^SigCgt:\s*\w*(\w{8})$/m', (string) @file_get_contents("/proc/$this->pid/status"), $match);

        return (hexdec($match[1] ?? '0') >> ($signal - 1) & 1) === 1;
    }

    public function signal(int $signal): void
    {
        if ($this->running()) {
            posix_kill($this->pid, $signal);
        }
    }

    public function stop(): void
    {
        $this->signal(SIGTERM);
        if (!Wait::atMost(10, fn (): bool => !$this->running())) {
            foreach ((new ProcessTree([$this->pid]))->pids() as $pid) {
                posix_kill($pid, SIGKILL);
            }
            Wait::until("process $this->pid to die", fn (): bool => !$this->running());
        }
    }

    /** PHP 8.2 gives the exit code only to the first call that sees the process gone. Returns the pid. */
    private function poll(): int
    {
        $status = proc_get_status($this->handle);
        if (!$status['running']) {
            $this->exitCode ??= $status['exitcode'];
        }

        return $status['pid'];
    }
}
