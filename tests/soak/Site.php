<?php

namespace Yoke\Tests\Soak;

use Yoke\Tests\Certificate;
use Yoke\Tests\Client;
use Yoke\Tests\DescriptorCheck;
use Yoke\Tests\Folder;
use Yoke\Tests\Metrics;
use Yoke\Tests\Proc;
use Yoke\Tests\Server;
use Yoke\Tests\Wait;

/** One server of the soak, with its visitors and its troubles. */
final class Site
{
    private const VISITORS = 2;
    private const TASK_WORKERS = 2;

    public readonly Server $server;
    public readonly Ledger $ledger;
    public readonly Growth $growth;

    private ?Certificate $certificate;
    private string $internalAddress;
    private DescriptorCheck $descriptors;
    /** The running visitors, by the name of their output. */
    private array $visitors = [];
    private int $troubleCount = 0;

    /**
     * @param array $deck     see Visitor
     * @param array $troubles done in turn: 'reload', 'kill busy', 'kill any' or 'kill engine'
     */
    public function __construct(public readonly string $name, array $env, private array $deck, private array $troubles, bool $isSecure = false)
    {
        $this->certificate = $isSecure ? new Certificate() : null;
        $files = Folder::filesOf(__DIR__ . '/app') + ['runs' => ''];
        $files['public/index.php'] = '<?php require "../handler.php"; handle();';
        foreach (Exchange::FILES as $file => $size) {
            $files["public/$file"] = content($file, $size);
        }
        $env += self::patientSettings() + ['ACCESS_LOG' => 'all', 'ASYNC_WORKERS' => self::TASK_WORKERS];
        $this->server = new Server('', ...$this->certificate?->options($env) ?? ['env' => $env], files: $files, ini: [
            'date.timezone' => 'UTC', 'user_agent' => 'soak', 'session.gc_probability' => 0,
            'memory_limit' => '1G', 'post_max_size' => '16M', 'upload_max_filesize' => '16M',
            'max_execution_time' => 3600, 'default_socket_timeout' => 3600,
        ]);
        $this->internalAddress = $this->server->waitUntilReady()->internalAddress();
        $this->ledger = new Ledger(new Tail("{$this->server->dir}/runs"), new Tail($this->server->process->stdoutPath()));
        $this->growth = new Growth();
        $this->descriptors = new DescriptorCheck($this->server);
        $workers = (int) preg_replace('/.*:/', '', $env['PHP_WORKERS']) + self::TASK_WORKERS;
        $this->descriptors->allowTasks($workers, seats: 4 * $workers + 16);
    }

    /** On a loaded machine none of the server's timers may run out before the soak's own wait for a hang. */
    private static function patientSettings(): array
    {
        return ['QUEUE_WAIT_TIMEOUT_MS' => 3_600_000] + array_fill_keys([
            'HEADER_TIMEOUT_SECONDS', 'BODY_TIMEOUT_SECONDS', 'KEEPALIVE_TIMEOUT_SECONDS', 'SEND_TIMEOUT_SECONDS',
            'TLS_HANDSHAKE_TIMEOUT_SECONDS', 'H2_KEEPALIVE_INTERVAL_SECS', 'DRAIN_TIMEOUT_SECONDS',
            'WORKER_BOOT_TIMEOUT_SECONDS', 'WORKER_DRAIN_SECONDS', 'WORKER_KILL_GRACE_SECONDS', 'WORKER_STUCK_SECONDS',
        ], 3600);
    }

    /** @param array $round the arguments of Visitor::run() */
    public function startVisitors(int $number, int $seed, string $fileServer, array $round): void
    {
        foreach (range(1, self::VISITORS) as $index) {
            $name = "$this->name-$number-$index";
            $visitor = [$name, $this->server->address, $this->certificate?->path, $fileServer, $this->deck];
            $output = ['file', $this->server->folder->write($name, ''), 'a'];
            $plan = json_encode([crc32("$seed $name"), $visitor, $round]);
            $this->visitors[$name] = proc_open([PHP_BINARY, __DIR__ . '/visit.php', $plan], [['null'], $output, $output], $pipes);
        }
    }

    public function hasVisitors(): bool
    {
        foreach ($this->visitors as $name => $handle) {
            $status = proc_get_status($handle);
            if ($status['running']) {
                continue;
            }
            foreach (explode("\n", $this->server->folder->read($name), -1) as $line) {
                is_array($verdict = json_decode($line)) ? $this->ledger->noteVerdict(...$verdict) : $this->ledger->faults[] = "$name: $line";
            }
            $status['exitcode'] === 0 || $this->ledger->faults[] = "$name gave up";
            unlink("{$this->server->dir}/$name");
            unset($this->visitors[$name]);
        }
        return (bool) $this->visitors;
    }

    public function dismissVisitors(): void
    {
        array_map(proc_terminate(...), $this->visitors);
    }

    public function makeTrouble(): void
    {
        $trouble = $this->troubles ? $this->troubles[$this->troubleCount++ % count($this->troubles)] : null;
        if ($trouble === 'reload') {
            $this->ledger->count('reloads');
            posix_kill($this->server->pid, SIGHUP);
        } elseif ($trouble !== null) {
            $this->kill($trouble);
        }
    }

    private function kill(string $trouble): void
    {
        $pids = $trouble === 'kill engine' ? $this->server->enginePids() : $this->server->workerPids();
        if ($trouble === 'kill busy') {
            $this->ledger->newRunners();
            $pids = Wait::poll(fn () => array_intersect($pids, $this->ledger->newRunners()), 0.1);
        }
        if ($pids) {
            $this->ledger->noteKill($pid = Exchange::pick($pids));
            posix_kill($pid, SIGKILL);
            Wait::until(fn () => !Proc::isAlive($pid), "the death of $pid");
            $this->ledger->noteDeath($pid);
        }
    }

    /** With no client left, waits until the server holds nothing and all is accounted for. Then measures it. */
    public function rest(): void
    {
        foreach ([$this->unfinishedWork(...), $this->descriptors->leaks(...), $this->ledger->openItems(...)] as $check) {
            if (!Wait::poll(fn () => !$check(), $this->ledger->faults ? 1 : null)) {
                array_push($this->ledger->faults, ...$check());
            }
        }
        array_map(unlink(...), glob("{$this->server->dir}/sessions/*"));

        $pids = ['yoke' => $this->server->pid];
        foreach (in_array('reload', $this->troubles) ? [] : $this->server->enginePids() as $pid) {
            $pids["engine $pid"] = $pid;
        }
        foreach ($this->troubles ? [] : array_diff($this->server->workerPids(), $pids) as $pid) {
            $pids["worker $pid"] = $pid;
        }
        foreach ($pids as $name => $pid) {
            $this->growth->note($name, $this->ledger->tally['right'] ?? 0, 1024 * (int) Proc::status($pid, 'RssAnon'));
        }
    }

    private function unfinishedWork(): array
    {
        $metrics = new Metrics((new Client($this->internalAddress))->get('/metrics')->body);
        $gauges = array_filter(
            ['oxphp_active_connections', 'oxphp_pending_requests', 'oxphp_queue_depth', 'oxphp_busy_workers',
                'oxphp_async_tasks_in_flight', 'yoke_workers_booting', 'yoke_workers_draining'],
            fn ($name) => $metrics->value($name) > 0,
        );
        return array_filter([
            ...array_map(fn ($name) => "$name stays at {$metrics->value($name)}", $gauges),
            $metrics->value('oxphp_workers_current') < $metrics->value('oxphp_workers_min') ? 'workers are missing' : null,
            count($this->server->enginePids()) !== 1 ? 'there is not just one engine' : null,
        ]);
    }

    /** Of yoke and all that it has started. Those that ended count for whoever waited for them. */
    public function cpuSeconds(): float
    {
        $ticks = 0;
        foreach ([$this->server->pid, ...array_keys($this->server->process->family())] as $pid) {
            $ticks += array_sum(array_slice(explode(' ', (string) strrchr((string) @file_get_contents("/proc/$pid/stat"), ')')), 12, 4));
        }
        return $ticks / 100;
    }

    public function stop(): void
    {
        if ($this->ledger->faults) {
            $this->ledger->faults[] = 'its state then: ' . $this->server->command('status')->output();
            return;
        }
        $this->server->signal(SIGTERM);
        $process = $this->server->process;
        Wait::poll(fn () => !$process->isRunning() && !$process->family());
        $exitCode = $process->isRunning() ? null : $process->wait()->exitCode;
        $lasting = array_keys(array_filter($this->growth->verdicts()));
        $open = $this->ledger->openItems();
        array_push($this->ledger->faults, ...$open, ...array_filter([
            $exitCode === null ? 'yoke does not stop' : ($exitCode ? "yoke exited with $exitCode" : null),
            $process->family() ? 'a process outlived yoke' : null,
            $process->stderr() !== '' ? 'it wrote to stderr' : null,
            ...array_map(fn ($line) => "memory grows in $line", $lasting),
        ]));
    }
}
