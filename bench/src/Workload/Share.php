<?php

declare(strict_types=1);

namespace Yoke\Bench\Workload;

use Yoke\Bench\Failure;
use Yoke\Bench\Instance;
use Yoke\Bench\Load;
use Yoke\Bench\Process;
use Yoke\Bench\Route;
use Yoke\Bench\Setup;

/**
 * Whose work the server's CPU time is, by the stacks that perf samples in all its processes. It needs root.
 *
 * A stack is read from its innermost frame outwards, and the first frame that has an owner decides. So the parts of
 * PHP and of the kernel that Yoke calls are Yoke's, such as building $_SERVER or waking a worker, and so is a stack
 * that cannot be unwound. The adapter is PHP, and counts as the application.
 */
final class Share extends Comparison
{
    private const SAMPLES_MIN = 1000;

    /** Patterns for a frame, which is `symbol (file)`. Anonymous code is a regular expression that PCRE compiled. */
    private const OWNERS = [
        'TCP %' => '/^(__)?(tcp_|sock_|inet_|net_rx_action)\S* \(\[kernel/',
        'application %' => '~^(execute_ex|zend_call_function) \(|\((/tmp/perf-\d+\.map|//anon)\)$~',
        'Yoke: worker %' => '~/yoke-engine\)$~',
        'Yoke: gateway %' => '~/(yoke|libuv\.so[.\d]*)\)$~',
    ];
    private const NO_OWNER = 'Yoke: not unwound %';

    public function __construct(Setup $setup, private readonly Route $route)
    {
        parent::__construct($setup, 'Yoke %');
    }

    public function describe(): string
    {
        return "Yoke's share of the CPU in GET {$this->route->target}";
    }

    protected function measure(Instance $instance, int $seconds): array
    {
        $instance->warmUp($this->route, $this->setup->connections);
        $data = "$instance->folder/perf.data";
        $load = new Load($instance, $this->route, $this->setup->connections, $seconds + 30);
        $instance->startClient([
            'perf', 'record', '--event', 'cpu-clock', '--freq', '2999', '--call-graph', 'dwarf,8192', '--no-buildid',
            '--mmap-pages', '16M', '--output', $data, '--pid', implode(',', $instance->tree()->pids()), 'sleep', "$seconds",
        ])->finish('perf', $seconds + 30);
        $load->endAfter(0);

        $stacks = explode("\n\n", Process::run(['perf', 'script', '--input', $data, '--fields', 'ip,sym,dso', '--no-inline']));
        if (count($stacks) < self::SAMPLES_MIN) {
            throw new Failure('perf took only ' . count($stacks) . ' samples; raise --seconds');
        }
        $shares = array_fill_keys([...array_keys(self::OWNERS), self::NO_OWNER], 0.0);
        foreach ($stacks as $stack) {
            $shares[self::owner($stack)] += 100 / count($stacks);
        }

        return ['samples' => count($stacks), ...$shares, 'Yoke %' => 100 - $shares['TCP %'] - $shares['application %']];
    }

    private static function owner(string $stack): string
    {
        preg_match_all('/^\s*[0-9a-f]+ (.*)$/m', $stack, $frames);
        foreach ($frames[1] as $frame) {
            foreach (self::OWNERS as $owner => $pattern) {
                if (preg_match($pattern, $frame) === 1) {
                    return $owner;
                }
            }
        }

        return self::NO_OWNER;
    }
}
