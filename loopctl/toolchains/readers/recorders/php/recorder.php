<?php
// Names the tests of a PHPUnit run, in the form that readers/record.py reads. Every PHP that a
// check starts loads this; it ignores other programs. It must work with any PHP and PHPUnit.

call_user_func(function () {
    $folder = getenv('LOOPCTL_RECORDS');
    $arguments = isset($_SERVER['argv']) ? $_SERVER['argv'] : [''];
    $isPhpunit = preg_match('/^phpunit(-[\d.]+)?(\.phar)?$/', basename($arguments[0]));
    if (!$folder || !$isPhpunit || !is_writable($folder)) {
        return;
    }
    // Every PHPUnit can write a TeamCity log. A project that already asks for one is not recorded.
    $settings = array_merge(glob('phpunit*.xml*'), preg_grep('/\.xml(\.dist)?$/', $arguments));
    foreach ($settings as $word) {
        $file = preg_replace('/^--[\w-]+=/', '', $word);
        $arguments[] = is_file($file) ? file_get_contents($file) : '';
    }
    if (preg_grep('/teamcity/i', $arguments)) {
        return;
    }
    // So that a PHPUnit which a test starts is not recorded.
    putenv('LOOPCTL_RECORDS');
    unset($_SERVER['LOOPCTL_RECORDS'], $_ENV['LOOPCTL_RECORDS']);

    $owner = getmypid();
    $stem = sprintf('%s/%020.6F-%d', $folder, microtime(true), $owner);
    array_splice($_SERVER['argv'], 1, 0, ['--log-teamcity', "$stem.teamcity"]);

    register_shutdown_function(function () use ($owner, $stem) {
        if (getmypid() !== $owner || !is_file("$stem.teamcity")) {  // a test may fork
            return;
        }
        $escapes = ['||' => '|', "|'" => "'", '|[' => '[', '|]' => ']', '|n' => ' ', '|r' => ' '];
        $test = '/^##teamcity\[testStarted .*? locationHint=\'.*?::\\\\((?:[^|\']++|\|.)*+)/';
        $log = fopen("$stem.teamcity", 'r');
        $record = "runner\tphpunit\nonly\tnames\nend\tcomplete\n";
        $name = null;
        while (($line = fgets($log)) !== false) {
            if (preg_match($test, $line, $found)) {
                $name = strtr($found[1], $escapes);
            } elseif ($name && preg_match('/^##teamcity\[test(Ignored|Finished) /', $line, $end)) {
                $record .= ($end[1] === 'Ignored' ? 'skipped' : 'passed') . "\t$name\n";
                $name = null;
            }
        }
        file_put_contents("$stem.record", $record);
    });
});

// This file replaced any auto_prepend_file of the user's, so that one is loaded here.
$loopctlUsersFile = '';
foreach (explode(',', php_ini_loaded_file() . ',' . php_ini_scanned_files()) as $loopctlFile) {
    $loopctlFile = trim($loopctlFile);
    if ($loopctlFile && basename($loopctlFile) !== 'loopctl.ini') {
        $loopctlSettings = (array) @parse_ini_file($loopctlFile);
        if (isset($loopctlSettings['auto_prepend_file'])) {
            $loopctlUsersFile = $loopctlSettings['auto_prepend_file'];
        }
    }
}
if ($loopctlUsersFile) {
    require $loopctlUsersFile;
}
unset($loopctlUsersFile, $loopctlFile, $loopctlSettings);
