<?xml version="1.0" ?>
<!-- Every night at two. Change the three paths, then: schtasks /create /tn uavpipe /xml windows-task.xml -->
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo>
    <Description>Count the fruit of new drone flights</Description>
  </RegistrationInfo>
  <Triggers>
    <CalendarTrigger>
      <StartBoundary>2027-01-01T02:00:00</StartBoundary>
      <ScheduleByDay>
        <DaysInterval>1</DaysInterval>
      </ScheduleByDay>
    </CalendarTrigger>
  </Triggers>
  <Settings>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
    <StartWhenAvailable>true</StartWhenAvailable>
    <WakeToRun>true</WakeToRun>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
  </Settings>
  <Actions>
    <Exec>
      <Command>cmd.exe</Command>
      <Arguments><![CDATA[/s /c ""C:\uavpipe\.venv\Scripts\uavpipe.exe" batch "D:\flights" --out "D:\results" >>"%USERPROFILE%\uavpipe.log" 2>&1"]]></Arguments>
    </Exec>
  </Actions>
</Task>
