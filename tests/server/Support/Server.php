<?php

namespace Yoke\Tests;

use PHPUnit\Framework\AssertionFailedError;

/** One run of yoke in a folder of its own. Tests get one from ServerTestCase. */
final class Server
{
    /** The same on every engine, whatever php.ini it came with. */
    public const INI = [
        'display_errors' => '0',
        'error_reporting' => '-1',
        'expose_php' => '0',
        'html_errors' => '0',
        'log_errors' => '1',
        'opcache.file_update_protection' => '0',
        'output_buffering' => '0',
        'request_order' => 'GP',
        'session.save_path' => '{dir}/sessions',
        'variables_order' => 'GPCS',
    ];

    /** The `env` of classic mode, in the traditional routing. */
    public const CLASSIC = ['WORKER_MODE_ENABLED' => null, 'ENTRY_FILE' => null];

    private const ENV = [
        'WORKER_MODE_ENABLED' => 'true',
        'ENTRY_FILE' => '{dir}/worker.php',
        'DOCUMENT_ROOT' => '{dir}/public',
        'LISTEN_ADDR' => '127.0.0.1:0',
        'INTERNAL_ADDR' => '127.0.0.1:0',
        'CONTROL_SOCKET' => '{dir}/yoke.sock',
        'PHP_WORKERS' => '1',
        'TMPDIR' => '{dir}/tmp',
    ];

    public readonly Folder $folder;
    /** The working directory. It holds worker.php, helpers.php, public/, sessions/ and tmp/. */
    public readonly string $dir;
    public readonly Process $process;
    public readonly int $pid;
    public readonly string $address;

    private array $env;
    private \WeakMap $clients;
    private ?DescriptorCheck $descriptors = null;
    private array $allowedLogs = [];
    private array $expectedLogs = [];
    private array $allowedStderr = [];
    private bool $exitSeen = false;

    /**
     * In `env`, `ini` and `args`, {dir} stands for the folder. A null in `env` or `ini` removes a default, and
     * --php-ini removes every default of `ini`. YOKE_TEST_INI ('a=1 b=2') adds to the defaults for a whole run.
     *
     * @param array $files   contents by relative path
     * @param array $wrapper a command that becomes yoke, such as ['prlimit', '--nofile=64'] or ['strace', '-D']
     * @param ?Folder $folder one prepared by the test, in place of a fresh one
     */
    public function __construct(
        string $script,
        array $env = [],
        array $ini = [],
        array $files = [],
        array $args = [],
        array $wrapper = [],
        ?Folder $folder = null,
    ) {
        $this->clients = new \WeakMap();
        $this->folder = $folder ?? new Folder();
        $this->dir = $this->folder->path;
        array_map($this->folder->makeDirectory(...), ['public', 'gates', 'sessions', 'tmp']);
        $files += ['worker.php' => $script, 'helpers.php' => file_get_contents(__DIR__ . '/helpers.php'), 'notes' => ''];
        array_map($this->folder->write(...), array_keys($files), $files);

        if (!preg_grep('/^--php-ini/', $args)) {
            preg_match_all('/(\S+?)=(\S*)/', (string) getenv('YOKE_TEST_INI'), $extra);
            $ini += array_combine($extra[1], $extra[2]) + self::INI;
        }
        foreach ($this->expand($ini) as $name => $value) {
            array_push($args, '-d', "$name=$value");
        }
        $this->env = $this->expand($env + self::ENV + Build::environment());
        $this->process = new Process($this->expand([...$wrapper, Build::program(), ...$args]), $this->env, $this->dir);
        $this->pid = $this->process->pid;
    }

    public function waitUntilReady(): self
    {
        $this->address = $this->waitForLog('~^Server listening~')->fields['addr'];
        $this->descriptors = new DescriptorCheck($this);
        return $this;
    }

    // Requests. Each of these uses a new connection.

    public function connect(?string $address = null, array $contextOptions = []): Client
    {
        $client = new Client($address ?? $this->address, $contextOptions);
        $this->clients[$client] = true;
        return $client;
    }

    public function request(string $method, string $target = '/', array $headers = [], ?string $body = null): Response
    {
        return $this->connect()->request($method, $target, $headers, $body);
    }

    public function get(string $target = '/', array $headers = []): Response
    {
        return $this->request('GET', $target, $headers);
    }

    /** An array is sent as a form. */
    public function post(string $target, string|array $body, array $headers = []): Response
    {
        if (is_array($body)) {
            $headers += ['Content-Type' => 'application/x-www-form-urlencoded'];
            $body = http_build_query($body);
        }
        return $this->request('POST', $target, $headers, $body);
    }

    public function raw(string $bytes): Response
    {
        return $this->connect()->send($bytes)->read(head: str_starts_with($bytes, 'HEAD '));
    }

    /** Sends a GET without waiting: read() the result later. Dropping the result closes the connection. */
    public function begin(string $target = '/', array $headers = []): Client
    {
        return $this->connect()->sendRequest('GET', $target, $headers);
    }

    /** @return Response[] for all the targets, which are in flight together, under the same keys */
    public function getAll(array $targets, array $headers = []): array
    {
        $clients = array_map(fn ($target) => $this->begin($target, $headers), $targets);
        return array_map(fn ($client) => $client->read(), $clients);
    }

    // The internal listener and the control socket.

    public function internalAddress(): string
    {
        return $this->waitForLog('~^Internal server listening~')->fields['addr'];
    }

    public function internal(string $target): Response
    {
        return $this->connect($this->internalAddress())->get($target);
    }

    public function metrics(): Metrics
    {
        return new Metrics($this->internal('/metrics')->body);
    }

    public function metric(string $name, array $labels = []): int|float|null
    {
        return $this->metrics()->value($name, $labels);
    }

    public function waitForMetric(string $name, int|float $value, array $labels = []): void
    {
        if (!Wait::poll(fn () => ($this->metric($name, $labels) ?? NAN) == $value)) {
            throw new AssertionFailedError("$name is " . json_encode($this->metric($name, $labels)) . ", not $value");
        }
    }

    /** Runs a subcommand, such as 'status' or 'reload', with this server's settings. */
    public function command(string ...$args): Result
    {
        return Process::run([Build::program(), ...$this->expand($args)], $this->env, $this->dir);
    }

    // The application's side: see helpers.php.

    public function gate(string $name = 'gate'): Gate
    {
        return new Gate($this->folder, $name);
    }

    public function notes(): array
    {
        return array_map(fn ($line) => json_decode($line, true), explode("\n", $this->folder->read('notes'), -1));
    }

    public function waitForNotes(int $count = 1): array
    {
        Wait::until(fn () => count($this->notes()) >= $count, "$count note(s)");
        return $this->notes();
    }

    // The log. LogLine explains patterns.

    /** @return LogLine[] those written so far */
    public function logs(string $pattern = '', ?string $level = null): array
    {
        return LogLine::select(LogLine::parseAll($this->process->stdout()), $pattern, $level);
    }

    /** Returns the `count`th line that matches, and allows all such lines. */
    public function waitForLog(string $pattern, ?string $level = null, int $count = 1): LogLine
    {
        $this->allowLog($pattern, $level);
        $find = fn () => $this->logs($pattern, $level)[$count - 1] ?? null;
        Wait::poll(fn () => $find() || !$this->process->isRunning());
        return $find() ?? throw new AssertionFailedError(
            ($this->process->isRunning() ? 'Timed out waiting for' : 'yoke exited without') . " the log line '$pattern'",
        );
    }

    /** By the time yoke has stopped, such a line must have been logged: exactly `times` times, if that is given. */
    public function expectLog(string $pattern, ?string $level = null, ?int $times = null): self
    {
        $this->expectedLogs[] = [$pattern, $level, $times];
        return $this->allowLog($pattern, $level);
    }

    /** Such lines may be logged, but need not be. */
    public function allowLog(string $pattern, ?string $level = null): self
    {
        $this->allowedLogs[] = [$pattern, $level];
        return $this;
    }

    public function allowStderr(string $pattern): self
    {
        $this->allowedStderr[] = $pattern;
        return $this;
    }

    /** The application keeps this many descriptors open in each worker. `kind` is a pattern: 'socket', or a path. */
    public function allowDescriptors(int $count, string $kind = 'socket'): self
    {
        $this->descriptors->allowInWorkers($kind, $count);
        return $this;
    }

    /** Allows what a started async pool holds, given how many workers there are of both kinds together. */
    public function allowTaskDescriptors(int $workers): self
    {
        // A replacement can get another seat.
        $this->descriptors->allowTasks($workers, seats: 3 * $workers);
        return $this;
    }

    // Processes.

    public function enginePids(): array
    {
        $isEngine = fn ($process) => $process['parent'] === $this->pid && $process['name'] !== 'yoke';
        return array_keys(array_filter(Proc::all(), $isEngine));
    }

    /** The processes that run PHP requests: on thread-safe PHP, the engines themselves. */
    public function workerPids(): array
    {
        return EnginePhp::get()->zts ? $this->enginePids() : Proc::children(...$this->enginePids());
    }

    public function signal(int $signal): void
    {
        $this->process->signal($signal);
    }

    /** The exit code is then the test's to judge. */
    public function waitForExit(?float $seconds = null): Result
    {
        $this->exitSeen = true;
        return $this->process->wait($seconds);
    }

    /** Stops yoke, which must exit with 0. */
    public function stop(int $signal = SIGTERM): Result
    {
        $this->signal($signal);
        $result = $this->waitForExit();
        return $result->exitCode === 0 ? $result : throw new AssertionFailedError("yoke exited with $result->exitCode");
    }

    // The end of a test.

    /** Stops the server, and lists what it did that no test may leave undeclared. */
    public function audit(): array
    {
        $this->folder->write('gates/all-open', '');
        foreach ($this->clients as $client => $_) {
            $client->close();
        }
        $faults = [];
        if ($this->process->isRunning() && $this->descriptors && !Wait::poll(fn () => !$this->descriptors->leaks())) {
            $faults = $this->descriptors->leaks();
        }
        if (!$this->exitSeen) {
            $this->signal(SIGTERM);
            $exitCode = $this->waitForExit()->exitCode;
            if ($exitCode !== 0) {
                $faults[] = "yoke exited with $exitCode";
            }
        }
        Wait::poll(fn () => !$this->process->family());
        foreach ($this->process->family() as $pid => $name) {
            $faults[] = "$name $pid outlived yoke";
        }
        return [...$faults, ...$this->logFaults(), ...$this->stderrFaults()];
    }

    public function destroy(): void
    {
        $this->process->kill();
        $this->folder->remove();
    }

    /** The end of the output, to show with a failure. */
    public function transcript(): string
    {
        $lines = array_map(fn ($line) => "$line->level {$line->text()}\n", array_slice($this->logs(), -30));
        return substr(implode($lines), -6000) . substr($this->process->stderr(), 0, 6000);
    }

    private function logFaults(): array
    {
        $faults = [];
        $lines = $this->logs();
        foreach ($lines as $line) {
            if ($line->isAlarming() && !array_filter($this->allowedLogs, fn ($allowed) => $line->matches(...$allowed))) {
                $faults[] = "undeclared log line: $line->level {$line->text()}";
            }
        }
        if (!str_ends_with("\n" . $this->process->stdout(), "\n")) {
            $faults[] = 'the log ends in the middle of a line';
        }
        foreach ($this->expectedLogs as [$pattern, $level, $times]) {
            $count = count(LogLine::select($lines, $pattern, $level));
            if ($times === null ? $count === 0 : $count !== $times) {
                $faults[] = "expected log line seen $count time(s): " . ltrim("$level $pattern");
            }
        }
        return array_unique($faults);
    }

    private function stderrFaults(): array
    {
        $faults = [];
        foreach (preg_grep('/\S/', explode("\n", $this->process->stderr())) as $line) {
            if (!array_filter($this->allowedStderr, fn ($pattern) => LogLine::textMatches($pattern, $line))) {
                $faults[] = "undeclared stderr: $line";
            }
        }
        return array_slice($faults, 0, 5);
    }

    private function expand(array $values): array
    {
        return array_map(
            fn ($value) => str_replace('{dir}', $this->dir, $value === false ? '0' : (string) $value),
            array_filter($values, fn ($value) => $value !== null),
        );
    }
}
