<?php

namespace Yoke\Tests;

require_once __DIR__ . '/InstallCase.php';

/** Has Prometheus evaluate the dashboard and the alerts on the series that a real server exports. */
final class MonitoringTest extends InstallCase
{
    /** For each alert, the series that change from those of a quiet server, in promtool's notation. */
    private const TROUBLES = [
        'YokeDown' => ['up' => '0x90'],
        'YokeHasNoWorkers' => ['oxphp_workers_current' => '0x90'],
        'YokePoolStalled' => ['oxphp_pool_stalled' => '1x90'],
        'YokeRefusesRequests' => ['oxphp_admission_refused_total{reason="queue_full"}' => '0+1x90'],
        'YokeServerErrors' => ['oxphp_responses_by_status_total{status="5xx"}' => '0+1x90'],
        'YokeQueueIsSlow' => ['oxphp_queue_wait_us_bucket{le="+Inf"}' => '0+1x90'],
        'YokeAcceptsNoConnections' => ['oxphp_accept_stalled' => '1x90'],
        'YokeWorkersCrash' => ['yoke_workers_crashed_total' => '0x20 1x70'],
        'YokeReloadFailed' => ['yoke_reload_failures_total' => '0x20 1x70'],
        'YokeRequestIsStuck' => ['oxphp_worker_stuck_total{worker_id="0",kind="cpu"}' => '0+60x90'],
        'YokeLeaksMemory' => ['oxphp_worker_recycles_by_reason_total{reason="max_memory"}' => '0+1x90'],
    ];

    private array $quiet;

    protected function setUp(): void
    {
        $server = $this->worker('http_response_code((int) $_GET["status"]);');
        $server->getAll(['/?status=200', '/?status=500']);
        $server->waitForMetric('oxphp_responses_by_status_total', 2);
        preg_match_all('/^([^#\s]\S*) (\S+)$/m', $server->metrics()->text, $samples);
        $this->quiet = ['up' => '1x90'] + array_combine($samples[1], array_map(fn ($value) => "{$value}x90", $samples[2]));
    }

    public function testEveryMetricThatTheyNameIsExported(): void
    {
        $exported = preg_replace('/\{.*/', '', array_keys($this->quiet));
        foreach (['monitoring/alerts.yaml', 'monitoring/dashboard.json'] as $name) {
            $this->assertGreaterThan(5, preg_match_all('/\b(oxphp|yoke)_\w+/', file_get_contents(self::packaged($name)), $named));
            $this->assertSame([], array_diff($named[0], $exported));
        }
    }

    public function testEachAlertFiresForItsOwnTroubleAlone(): void
    {
        [$rules] = self::yaml(self::packaged('monitoring/alerts.yaml'));
        $this->assertSame(array_column($rules['groups'][0]['rules'], 'alert'), array_keys(self::TROUBLES));
        $firing = 'count by (alertname) (ALERTS{alertstate="firing"})';
        $cases = [$this->scenario([], [$firing => []])];
        foreach (self::TROUBLES as $alert => $series) {
            $this->assertSame([], array_diff_key($series, $this->quiet));
            $cases[] = $this->scenario($series, [$firing => [['labels' => "{alertname=\"$alert\"}", 'value' => 1]]]);
        }
        $this->evaluate($cases);
    }

    public function testEveryQueryOfTheDashboardHasAResult(): void
    {
        $dashboard = json_decode(file_get_contents(self::packaged('monitoring/dashboard.json')), true, flags: JSON_THROW_ON_ERROR);
        $queries = array_column(array_merge(...array_column($dashboard['panels'], 'targets')), 'expr');
        $this->assertNotEmpty($queries);
        $absences = array_map(fn ($query) => strtr("absent($query)", ['$instance' => 'one', '$__rate_interval' => '5m']), $queries);
        $this->evaluate([$this->scenario([], array_fill_keys($absences, []))]);
    }

    private function scenario(array $changes, array $expectations): array
    {
        $case = ['interval' => '1m'];
        foreach ($changes + $this->quiet as $series => $values) {
            [$name, $labels] = explode('{', $series) + [1 => '}'];
            $case['input_series'][] = ['series' => $name . '{job="yoke",instance="one",' . $labels, 'values' => $values];
        }
        foreach ($expectations as $query => $samples) {
            $case['promql_expr_test'][] = ['expr' => $query, 'eval_time' => '30m', 'exp_samples' => $samples];
        }
        return $case;
    }

    private function evaluate(array $cases): void
    {
        $tests = json_encode(['rule_files' => [self::packaged('monitoring/alerts.yaml')], 'tests' => $cases], JSON_UNESCAPED_SLASHES);
        $this->succeed(['promtool', 'test', 'rules', (new Folder())->write('tests.yaml', $tests)]);
    }
}
